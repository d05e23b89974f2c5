"""The memetic search behind `GeneticKMeans`. Its entry point is `fit.find_clusters`."""
