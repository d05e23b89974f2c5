import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def shop():
    """Three groups of 120, 80 and 40 customers, which `group` names."""
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat([0, 1, 2], [120, 80, 40]))
    means = np.array([[30, 20_000, 2], [55, 25_000, 9], [40, 90_000, 5]])
    numbers = (means[group] + rng.normal(size=(240, 3)) * [3, 4000, 0.7]).round(2)
    frame = pd.DataFrame(numbers, columns=["age", "income", "visits"])
    return frame.assign(customer_id=np.arange(240) * 3, group=np.array([*"abc"])[group])
