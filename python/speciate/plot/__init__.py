"""Plots of results. Each function returns a matplotlib `Figure`, and does not use pyplot."""

from speciate.plot.calibration import corner, correlations, fit_curves, front, residuals
from speciate.plot.clustering import cluster_profiles, clusters, convergence, k_scores
from speciate.plot.complexity import population, run_time
from speciate.plot.fatigue import (
    edit_spectra,
    kurtosis_damage,
    rainflow_matrix,
    record_clusters,
    shortened_record,
)
from speciate.plot.optimization import optimization_history, parameter_traces, z_profile

__all__ = [
    "cluster_profiles",
    "clusters",
    "convergence",
    "corner",
    "correlations",
    "edit_spectra",
    "fit_curves",
    "front",
    "k_scores",
    "kurtosis_damage",
    "optimization_history",
    "parameter_traces",
    "population",
    "rainflow_matrix",
    "record_clusters",
    "residuals",
    "run_time",
    "shortened_record",
    "z_profile",
]
