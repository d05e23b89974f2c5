"""Optimisation of objectives that are expensive to evaluate."""
