"""Inputs that have broken other k-means libraries, and inputs that must be rejected."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from speciate import GeneticKMeans


def column(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def test_float32_far_from_the_origin():
    X = column(0, 0.1, 1, 1.1, dtype=np.float32) + np.float32(1e4)
    model = GeneticKMeans(2, random_state=0).fit(X)
    assert model.labels_[0] == model.labels_[1] != model.labels_[2] == model.labels_[3]
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_float32_inertia_does_not_cancel():
    X = column(-1.0001, -0.9999, 0.9999, 1.0001, dtype=np.float32)
    assert GeneticKMeans(2, random_state=0).fit(X).inertia_ == pytest.approx(4e-8, rel=1e-3)


@pytest.mark.parametrize("n", [17, 100_000])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_fewer_distinct_rows_than_clusters(n, wrap):
    distinct = np.random.default_rng(0).random((9, 3))
    X = distinct[np.r_[np.arange(9), np.arange(n - 9) % 3]]
    with pytest.warns(ConvergenceWarning, match="only 9 distinct rows"):
        model = GeneticKMeans(10, random_state=0).fit(wrap(X))
    assert (model.inertia_, model.n_iter_) == (0, 1)
    np.testing.assert_array_equal(model.cluster_centers_[model.labels_], X)


def test_weights_sixteen_orders_apart():
    weights = [1e8] * 4 + [1e-8] * 2
    model = GeneticKMeans(2, random_state=0).fit(column(1, 1, 5, 5, 100, 100), None, weights)
    np.testing.assert_allclose(np.sort(model.cluster_centers_.ravel()), [1, 5])


@pytest.mark.parametrize(("fit", "later"), [("f4", "f8"), ("f8", "f4")])
def test_fit_and_predict_in_different_precisions(fit, later, blobs):
    X = blobs()
    model = GeneticKMeans(5, random_state=0).fit(X.astype(fit))
    np.testing.assert_array_equal(model.predict(X.astype(later)), model.labels_)


@pytest.mark.parametrize(
    ("dtype", "size"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-140), ("f8", 1e140)]
)
def test_extreme_magnitudes(dtype, size, blobs):
    X = blobs()
    model = GeneticKMeans(5, random_state=0).fit((X * size).astype(dtype))
    expected = GeneticKMeans(5, random_state=0).fit(X).inertia_
    assert model.inertia_ / size / size == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n", [400, 60_000])
def test_fine_structure_in_groups_far_apart(n, blobs):
    near = blobs(n, k=4, spread=20)
    expected = 2 * GeneticKMeans(4, random_state=0).fit(near).inertia_
    model = GeneticKMeans(8, random_state=0).fit(np.vstack([near, near + 1e10]))
    assert model.inertia_ == pytest.approx(expected, rel=1e-4)


def test_as_many_clusters_as_rows(blobs):
    model = GeneticKMeans(200, random_state=0).fit(blobs(200))
    assert (model.inertia_, len(set(model.labels_))) == (0, 200)


def misaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[...] = X
    return moved


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "misaligned": misaligned,
    "read-only": read_only,
    "big-endian": lambda X: X.astype(">f8"),
    "integer": lambda X: X.astype(np.int16),
    "list": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_result(layout, blobs):
    X = (10 * blobs()).round()
    converted = LAYOUTS[layout](X)
    expected, model = (GeneticKMeans(7, random_state=0).fit(Y) for Y in (X, converted))
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(model.predict(converted), expected.labels_)
    np.testing.assert_array_equal(converted, X)


@pytest.mark.parametrize(
    ("value", "name", "wrap"),
    [(np.nan, "NaN", sparse.csr_array)]
    + [(-np.inf, "infinity", wrap) for wrap in (np.asarray, np.float32, sparse.csr_array)],
)
@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score"])
def test_a_value_that_is_not_finite_is_named(value, name, wrap, method, blobs):
    X = blobs()
    model = GeneticKMeans(3).fit(X)
    X[431, 2] = value
    with pytest.raises(ValueError, match=f"{name} in row 431, column 2"):
        getattr(model, method)(wrap(X))


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.empty((0, 2)), "0 sample"),
        (np.empty((4, 0)), "0 feature"),
        (np.ones((2, 2)), "n_clusters=3 is more than the number of rows"),
        (np.arange(5.0), "2D array"),
        (np.ones((4, 2), complex), "Complex"),
        ([["a", "b"]] * 4, "could not convert.*use TableKMeans"),
        (column(-1e200, 0, 1, 1e200), "too large"),
        (np.ma.masked_equal(np.eye(4), 1), "masked"),
    ],
)
def test_a_bad_table_is_rejected(X, cause):
    with pytest.raises(ValueError, match=cause):
        GeneticKMeans(3).fit(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0),
        ("n_clusters", 2.5),
        ("n_clusters", 10**7),
        ("effort", "quick"),
        ("scale", "minmax"),
        ("max_time", 0),
        ("max_time", np.nan),
        ("n_threads", 0),
        ("random_state", -1),
        ("init", "k-means++"),
        ("init", np.zeros((3, 2))),
        ("init", np.full((8, 3), np.nan)),
    ],
)
def test_a_wrong_parameter_is_named(name, value, blobs):
    with pytest.raises(ValueError, match=name):
        GeneticKMeans(**{name: value}).fit(blobs())


@pytest.mark.parametrize("weights", [[1, 2], [1, 1, 1, -1], [1, 1, 1, np.nan], [0, 0, 0, 0]])
def test_bad_weights_are_rejected(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        GeneticKMeans(2).fit(np.eye(4), sample_weight=weights)


def test_centres_past_the_size_limit_are_rejected():
    with pytest.raises(ValueError, match="over the limit"):
        GeneticKMeans(1000).fit(sparse.eye_array(10**6, format="csr"))


def test_a_corrupt_sparse_matrix_is_an_error_and_no_panic():
    X = sparse.csr_array(np.eye(4))
    model = GeneticKMeans(2).fit(X)
    X.indices[3] = 99
    with pytest.raises(ValueError, match="corrupt"):
        model.predict(X)


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("fill", [1e23, 9.97e36])
def test_one_fill_value_in_float32(fill, weight, blobs, assert_one_solution):
    X = blobs(dtype=np.float32)
    expected = GeneticKMeans(5, random_state=0).fit(X[1:]).inertia_
    X[0], weights = fill, np.r_[weight, np.ones(len(X) - 1)]
    model = GeneticKMeans(5 + weight, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ == pytest.approx(expected, rel=1e-5)
    assert_one_solution(model, X, weights)
    assert np.square(model.transform(X[1:]).min(axis=1)).sum() == pytest.approx(expected, rel=1e-4)


def test_masked_weights_are_rejected():
    with pytest.raises(ValueError, match="sample_weight has masked"):
        GeneticKMeans(2).fit(np.eye(4), sample_weight=np.ma.masked_equal([1, 2, 3, 4], 2))
