"""From a table as people keep it to clusters that can be explained, saved and used again.

Start reading at `fit`. Only `estimator` imports scikit-learn and pandas, which load slowly.
"""
