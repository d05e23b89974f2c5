import numpy as np
import pytest
from scipy.spatial.distance import pdist

from speciate import operators


def sample(count, dimension, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((count, dimension)), 0.4 + 0.2 * rng.random(dimension)


def plain_measures(population, reference):
    radii = np.linalg.norm(population - reference, axis=1)
    return radii, pdist(population), np.arccos(1 - pdist(population - reference, "cosine"))


def plain_drop_out(population, reference, z, keep, as_printed):
    radii, distances, angles = plain_measures(population, reference)
    unit = 1 if as_printed else np.sqrt(np.mean(radii**2))
    radii, distances = radii / unit, distances / unit
    first, second = np.triu_indices(len(population), 1)
    scores = ((radii[first] - radii[second]) ** 2 + distances**2) * np.tan(angles)
    if as_printed:
        scores /= reference @ reference
    else:
        scores[angles >= np.pi / 2] = np.inf
    limit = min(2 * z * v.std() / np.sqrt(len(v)) for v in (radii, distances, angles))
    representatives = np.arange(len(population))
    for pair in range(len(scores)) if as_printed else np.argsort(scores):
        members = sorted((first[pair], second[pair]), key=radii.__getitem__)
        dropped, kept = members if keep == "farther" else members[::-1]
        if (
            scores[pair] <= limit
            and representatives[dropped] == dropped
            and representatives[kept] == kept
        ):
            representatives[representatives == dropped] = kept
    return representatives


@pytest.mark.parametrize("shape", [(2, 2), (33, 3), (65, 17), (700, 10)])
def test_measures_match_scipy(shape):
    population, reference = sample(*shape)
    radii, distances, angles = plain_measures(population, reference)
    radius_terms = pdist(radii[:, None], "sqeuclidean")
    scores = (radius_terms + distances**2) / (reference @ reference) * np.tan(angles)
    np.testing.assert_allclose(operators.radius(population, reference), radii, rtol=1e-14)
    np.testing.assert_allclose(operators.distance(population), distances, rtol=1e-14)
    np.testing.assert_allclose(operators.angle(population, reference), angles, atol=1e-12)
    np.testing.assert_allclose(operators.sub_objective(population, reference), scores, rtol=1e-8)


def test_a_tiny_angle_keeps_its_precision():
    assert operators.angle([[1, 0], [1, 1e-12]], [0, 0]) == pytest.approx([1e-12], rel=1e-9, abs=0)


@pytest.mark.parametrize("as_printed", [False, True])
def test_intervals_match_numpy(as_printed):
    population, reference = sample(600, 4)
    radii, distances, angles = plain_measures(population, reference)
    unit = 1 if as_printed else np.sqrt(np.mean(radii**2))
    result = operators.intervals(population, reference, 2.5, as_printed=as_printed)
    for interval, values in zip(result[:3], (radii / unit, distances / unit, angles), strict=True):
        half_width = 2.5 * values.std() / np.sqrt(len(values))
        assert interval == pytest.approx((len(values), values.mean(), values.var(), half_width))
    narrowest = 2 * min(interval.half_width for interval in result[:3])
    assert operators.threshold(population, reference, 2.5, as_printed=as_printed) == narrowest


@pytest.mark.parametrize("as_printed", [False, True])
@pytest.mark.parametrize("keep", ["farther", "nearer"])
@pytest.mark.parametrize(("dimension", "z"), [(2, 1.96), (3, 0.5), (6, 40)])
def test_drop_out_matches_a_plain_version(dimension, z, keep, as_printed):
    for seed in range(5):
        population, reference = sample(50, dimension, seed)
        result = operators.drop_out(population, reference, z, keep=keep, as_printed=as_printed)
        assert (
            result.tolist() == plain_drop_out(population, reference, z, keep, as_printed).tolist()
        )


@pytest.mark.parametrize("scale", [1e-200, 3.0, 1e80])
def test_groups_ignore_shift_scale_and_order(scale):
    population, reference = sample(80, 2)
    groups = operators.drop_out(population, reference)
    order = np.random.default_rng(1).permutation(80)
    moved = operators.drop_out((population[order] + 100) * scale, (reference + 100) * scale)
    assert 1 < len(set(groups)) < 80
    assert order[moved].tolist() == groups[order].tolist()


def test_threads_do_not_change_a_bit():
    population, reference = sample(900, 3)
    for operator in (operators.sub_objective, operators.threshold, operators.drop_out):
        one, three = (operator(population, reference, n_threads=n) for n in (1, 3))
        assert np.array_equal(one, three)


@pytest.mark.parametrize(("share", "survivors"), [(0.3, 30), (0.58, 58), (1.0, 100)])
def test_z_is_solved_from_a_share(share, survivors):
    population, reference = sample(100, 5)
    z = operators.z_for_share(population, reference, share)
    assert len(set(operators.drop_out(population, reference, z))) == survivors


def test_equal_candidates_and_those_on_the_reference():
    population = [[1, 1], [1, 1], [3, 2], [3, 2]]
    assert operators.angle(population, [1, 1]) == pytest.approx([0, *[np.pi / 2] * 4, 0])
    assert operators.sub_objective(population, [1, 1]).tolist() == [0, *[np.inf] * 4, 0]
    assert operators.drop_out(population, [1, 1], 1e9).tolist() == [0, 0, 2, 2]
    assert operators.drop_out(np.ones((4, 2)), [1, 1]).tolist() == [0, 0, 0, 0]
    assert operators.drop_out([[5.0]], [1]).tolist() == [0]


def test_any_layout_gives_the_same_values():
    population, reference = sample(20, 4)
    expected = operators.sub_objective(population, reference)
    for form in (np.asfortranarray(population), population.astype(">f8"), population.tolist()):
        assert np.array_equal(operators.sub_objective(form, reference), expected)


@pytest.mark.parametrize(
    ("population", "reference", "cause"),
    [
        ([1, 2], [1], "shape"),
        ([[1, 2]], [1], "reference must have shape"),
        ([[1, np.nan]], [1, 1], "NaN"),
        ([[1e300, 0]], [1, 1], "no larger than"),
        ([[1, 2], [3, 4]], [0, 0], "which is zero"),
        (np.ones((30_001, 1)), [1], "at most 30000 candidates"),
    ],
)
def test_bad_input_names_its_cause(population, reference, cause):
    with pytest.raises(ValueError, match=cause):
        operators.sub_objective(population, reference)
