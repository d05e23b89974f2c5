"""An external program as the objective, and the TOML problem file that describes it."""
