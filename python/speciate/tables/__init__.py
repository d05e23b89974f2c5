"""Clustering of tables with missing values and mixed column types, and the saved model.

Start reading at `fit`. Only `estimator` imports scikit-learn and pandas, which load slowly.
"""
