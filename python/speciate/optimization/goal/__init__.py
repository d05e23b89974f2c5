"""Converting what an objective returns into the numbers that a search minimises."""
