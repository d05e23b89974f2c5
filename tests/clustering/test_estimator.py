"""`GeneticKMeans` among scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from speciate import GeneticKMeans


@pytest.mark.filterwarnings("ignore:Only .* distinct")
@parametrize_with_checks([GeneticKMeans(), GeneticKMeans(3, effort="fast", scale="standard")])
def test_the_estimator_contract(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline(blobs):
    pipeline = make_pipeline(StandardScaler(), GeneticKMeans(random_state=0))
    search = GridSearchCV(pipeline, {"genetickmeans__n_clusters": [2, 5]}, cv=2).fit(blobs())
    assert search.best_params_ == {"genetickmeans__n_clusters": 5}


def test_frames_keep_their_column_names(blobs):
    frame = pd.DataFrame(blobs(), columns=["a", "b", "c"])
    model = GeneticKMeans(2, random_state=0).set_output(transform="pandas").fit(frame)
    assert list(model.transform(frame)) == ["genetickmeans0", "genetickmeans1"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a", "c"]])
    assert not hasattr(model.fit(frame.to_numpy()), "feature_names_in_")


def test_a_failed_fit_leaves_the_old_model_intact(blobs):
    X = blobs()
    model = GeneticKMeans(5, random_state=0).fit(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((9, 7), np.nan))
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_a_pickle_holds_plain_arrays_and_not_the_data(blobs):
    X = blobs(5000, d=40)
    model = GeneticKMeans(5, scale="range", random_state=0).fit(X)
    stored = pickle.dumps(model)
    assert len(stored) < X.nbytes / 50
    assert stored.count(b"speciate") == 1
    np.testing.assert_array_equal(pickle.loads(stored).predict(X), model.labels_)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 16, 33, 1100])
@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-5), ("f8", 1e-12)])
def test_predict_and_transform_equal_scipy(d, dtype, rtol, blobs):
    X = blobs(531, d, dtype=dtype)
    model = GeneticKMeans(7, effort="fast", random_state=0).fit(X[:100])
    expected = cdist(X, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(X), expected, rtol=rtol)
    np.testing.assert_array_equal(model.predict(X), expected.argmin(axis=1))
    assert model.predict(X[-1:]) == expected[-1].argmin()
