"""Optimisation of objectives whose every evaluation is expensive."""
