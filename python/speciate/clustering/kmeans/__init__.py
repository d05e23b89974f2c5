"""The parts that all k-means searches share: the problem, the assignment step and progress."""
