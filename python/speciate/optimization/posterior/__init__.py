"""The posterior of a fit: its noise model, its rounds of simulations, and its result."""
