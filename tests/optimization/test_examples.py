import runpy
from pathlib import Path

import pytest

from speciate import minimize

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_pinene_fit_reaches_the_published_optimum(capsys):
    runpy.run_path(str(EXAMPLES / "pinene.py"), run_name="__main__")
    assert "Sum of squares 19.872" in capsys.readouterr().out


def test_the_catalyst_converts_as_its_source_model_does_and_is_compared_by_generation():
    example = runpy.run_path(str(EXAMPLES / "catalyst.py"))
    curves, truth = example["outlet_curves"], example["TRUE"]
    measured = curves(truth)
    assert 1 - measured[-1, :, 1] == pytest.approx([0.135, 0.726, 0.758, 0.517], abs=1e-3)
    result = minimize(
        lambda constants: ((curves(constants) - measured) ** 2).sum(),
        example["BOUNDS"],
        method="plain",
        x0=truth,
        rng=0,
        max_generations=2,
        population_size=4,
    )
    assert example["progress"](result).tolist() == [[0, 0, 0, 4], [0, 0, 0, 8]]
