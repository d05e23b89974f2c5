"""Genetic searches for k-means centres."""
