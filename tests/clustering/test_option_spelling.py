"""Messages name options as Python arguments in Python, and as flags in the command."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from speciate import ClassicGeneticKMeans, GeneticKMeans
from speciate._messages import Flags, command_spelling

X = np.random.default_rng(0).random((50, 2))
FLAGS = {
    "n_clusters": Flags("-k"),
    "size_min": Flags("--size-min"),
    "size_max": Flags("--size-max"),
    "metric": Flags("--metric"),
    "scale": Flags("--scale"),
    "classic": Flags("--classic"),
}


@pytest.mark.parametrize(
    ("model", "in_python", "in_the_command"),
    [
        (GeneticKMeans(51), r"^n_clusters=51 .*\(n_samples=50\)", r"^-k 51 .*\(50\)"),
        (GeneticKMeans(2, size_min=26), "this size_min, .* 52", "this --size-min, .* 52"),
        (GeneticKMeans(2, size_max=[1, 2, 3]), "^size_max must be", "^--size-max must be"),
        (
            GeneticKMeans(2, size_min=9, size_max=8),
            r"^size_min \(9\) is above size_max \(8\)\.$",
            r"^--size-min \(9\) is above --size-max \(8\)\.$",
        ),
        (
            GeneticKMeans(2, metric="cosine", scale="max"),
            "^metric='cosine' cannot be combined with scale",
            "^--metric cosine cannot be combined with --scale",
        ),
        (
            ClassicGeneticKMeans(population_size=10**6),
            r"Lower population_size or population_coefficient or n_clusters\.$",
            r"Lower -k\.$",
        ),
    ],
)
def test_errors(model, in_python, in_the_command):
    with pytest.raises(ValueError, match=in_python):
        model.fit(X)
    with command_spelling(FLAGS), pytest.raises(ValueError, match=in_the_command):
        model.fit(X)


def test_a_warning_advises_only_the_options_that_the_caller_has():
    model = ClassicGeneticKMeans(40, max_generations=1, random_state=1)
    with pytest.warns(ConvergenceWarning, match="Raise max_generations. .* using GeneticKMeans"):
        model.fit(X)
    with command_spelling(FLAGS), pytest.warns(match=r"empty\. Consider omitting --classic\.$"):
        model.fit(X)
    with command_spelling({}), pytest.warns(match=r"empty\.$"):
        model.fit(X)
