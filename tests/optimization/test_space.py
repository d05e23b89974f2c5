import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds

from speciate import Categorical, Integer, Real
from speciate.optimization.space import Space

MIXED = {
    "rate": Real(1e-9, 3e4, log=True),
    "shift": (-0.1, 0.7),
    "cells": Integer(-3, 40),
    "solver": Categorical(["a", None, 3.5]),
    "flag": Categorical([False, True]),
    "fixed": Real(2, 2),
}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=7, max_size=7))
def test_every_unit_point_is_within_bounds_and_maps_back(unit):
    space = Space(MIXED)
    row = space.from_unit(space.corner + unit)
    x = space.point(row)
    assert 1e-9 <= x["rate"] <= 3e4
    assert -0.1 <= x["shift"] <= 0.7
    assert type(x["cells"]) is int
    assert x["cells"] in range(-3, 41)
    assert x["fixed"] == 2
    assert space.parse_point(x) == row
    assert space.from_unit(space.to_unit(row)) == pytest.approx(row, rel=1e-12, abs=1e-15)


def test_the_corners_are_the_bounds_exactly():
    space = Space([Real(1e-9, 3e4, log=True), (-0.1, 0.7)])
    assert space.from_unit(space.corner) == (1e-9, -0.1)
    assert space.from_unit(space.corner + 1) == (3e4, 0.7)


def test_decades_and_integers_get_equal_parts_of_the_box():
    space = Space([Real(1, 1e4, log=True), Integer(1, 4)])
    rows = [space.from_unit(np.array([u, u])) for u in np.arange(0.5, 400) / 400]
    assert np.bincount([int(math.log10(row[0])) for row in rows]).tolist() == [100] * 4
    assert np.bincount([int(row[1]) - 1 for row in rows]).tolist() == [100] * 4


def test_scipy_bounds_are_pairs():
    assert Space(Bounds([0, 1], 5)).parameters == [Real(0, 5), Real(1, 5)]


def test_equal_choices_of_different_types_stay_apart():
    assert [Categorical([1, True, 1.0]).index(value) for value in (1, True, 1.0)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Real(2, 1), "must not be above"),
        (lambda: Real(0, 1, log=True), "above zero"),
        (lambda: Real(-1e308, 1e308), "too wide"),
        (lambda: Integer(0.5, 3), "must be an integer"),
        (lambda: Categorical("abc"), "must be a list"),
        (lambda: Categorical(["a", "a"]), "listed twice"),
        (lambda: Space([]), "at least one"),
        (lambda: Space([(0, 1), (0, None)]), r"bounds\[1\]: high must be a finite"),
        (lambda: Space({"k": (0, math.inf)}), r"bounds\['k'\]"),
        (lambda: Space((0, 1)), r"a \(low, high\) pair per"),
        (lambda: Space([Categorical([1, 2])]), "needs a name"),
        (lambda: Space([(0, 1)] * 201), "at most 200"),
        (lambda: Space([(0, 1)]).parse_point([2], "x0"), r"x0\[0\] must be"),
        (lambda: Space(MIXED).parse_point({"rate": 1}), "must have the keys"),
    ],
)
def test_mistakes_are_named(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
