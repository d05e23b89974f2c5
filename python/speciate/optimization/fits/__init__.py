"""Statistics of a least-squares fit: the Jacobian, standard errors and diagnostics."""
