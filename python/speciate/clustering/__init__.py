"""K-means clustering by genetic algorithms.

The modules at this level define the public estimators, and import scikit-learn. The subpackages
do the work without scikit-learn, because it takes longer to import than most fits take to run.
"""
