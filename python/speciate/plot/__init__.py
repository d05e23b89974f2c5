"""Pictures of results. Each function returns a matplotlib `Figure`; none touches pyplot's state."""

from speciate.plot.clustering import cluster_profiles, clusters, convergence, k_scores

__all__ = ["cluster_profiles", "clusters", "convergence", "k_scores"]
