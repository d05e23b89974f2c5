"""Running an optimisation: the main loop, and the workers that evaluate the objective."""
