"""The journal: a log of evaluations from which an interrupted optimisation can resume."""
