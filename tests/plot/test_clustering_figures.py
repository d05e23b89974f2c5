from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale

from speciate import GeneticKMeans, TableKMeans, choose_k, plot
from speciate.plot.style import to_svg

WINE = load_wine().data


def texts(figure):
    return {element.text for element in ElementTree.fromstring(to_svg(figure)).iter()}


@pytest.fixture(scope="module")
def model():
    return GeneticKMeans(3, scale="range", random_state=0).fit(WINE)


def test_projection_is_pca_of_the_scaled_space(model):
    (axes,) = plot.clusters(WINE, model, columns="pca").axes
    pca = PCA(2)
    expected = pca.fit_transform(minmax_scale(WINE))
    drawn = axes.collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(abs(drawn), 0), np.sort(abs(expected), 0), atol=1e-9)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in axes.get_xlabel()


@pytest.mark.parametrize(
    "fitted",
    [TableKMeans(3), GeneticKMeans(3, scale="range"), make_pipeline(StandardScaler(), KMeans(3))],
)
def test_new_rows_are_drawn_in_their_own_units(fitted):
    frame = load_wine(as_frame=True).data
    new = frame[1::2]
    (axes,) = plot.clusters(new, fitted.fit(frame[::2])).axes
    shown = new[[axes.get_xlabel(), axes.get_ylabel()]]
    assert sorted(axes.collections[0].get_offsets().tolist()) == sorted(shown.to_numpy().tolist())
    means = shown.groupby(fitted.predict(new)).mean()
    assert (abs(axes.collections[1].get_offsets().data - means) < 0.7 * shown.std()).all(axis=None)
    assert "proline" in texts(plot.cluster_profiles(new, fitted))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [["kind"], ["x", "kind"], ["lat", "lon"], None])
def test_tables_with_missing_values_categories_and_locations(columns):
    frame = pd.DataFrame(WINE[:, :3], columns=["lat", "lon", "x"]).assign(kind=[*"abc" * 59, None])
    frame.iloc[::9, 2] = np.nan
    fitted = TableKMeans(2, columns, random_state=0).fit(frame)
    assert any("Cluster 1 (" in str(text) for text in texts(plot.clusters(frame, fitted)))
    assert "Cluster" in texts(plot.cluster_profiles(frame, fitted))


def test_names_stay_text():
    names = ["$x^$ & <b>", "_力 $"]
    frame = pd.DataFrame(WINE[:, :2], columns=names)
    fitted = KMeans(2, random_state=0).fit(frame)
    for draw in (plot.clusters, plot.cluster_profiles):
        assert set(names) <= {text.strip() for text in texts(draw(frame, fitted)) if text}


def test_sampling_keeps_a_rare_cluster():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    X[7] = 50
    fitted = SimpleNamespace(
        cluster_centers_=[[0, 0], [50, 50]], predict=lambda X: (X[:, 0] == 50) * 1
    )
    figure = plot.clusters(X, fitted)
    drawn = figure.axes[0].collections[0].get_offsets()
    assert len(drawn) < 11_000
    assert drawn.max() == 50
    assert len(to_svg(figure)) < 500_000


def test_one_column_is_a_histogram_of_all_rows():
    X = WINE[:, :1]
    (axes,) = plot.clusters(X, KMeans(3, random_state=0).fit(X)).axes
    assert axes.patches[-1].get_data().values.sum() == len(X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "X", [np.ones((1, 3)), np.ones((5, 1)), scipy.sparse.csr_array(np.eye(4)), [[1, 2], [3, 4]]]
)
def test_degenerate_and_other_inputs(X):
    fitted = GeneticKMeans(1).fit(X)
    assert any("Cluster 0 (" in str(text) for text in texts(plot.clusters(X, fitted)))
    assert "Cluster" in texts(plot.cluster_profiles(X, fitted))


def test_profiles_are_standard_scores(model):
    axes = plot.cluster_profiles(WINE, model).axes[0]
    order = [int(label.get_text().split()[1]) - 1 for label in axes.get_yticklabels()]
    expected = (model.cluster_centers_ - WINE.mean(0)) / WINE.std(0)
    np.testing.assert_allclose(axes.collections[0].get_array(), expected.T[order])


def test_convergence_and_scores(model):
    inertia, population = plot.convergence(model).axes
    np.testing.assert_array_equal(inertia.lines[0].get_ydata(), model.history_["best_inertia"])
    np.testing.assert_array_equal(
        population.lines[0].get_ydata(), model.history_["population_size"]
    )
    choice = choose_k(WINE, range(2, 6), scale="range", random_state=0)
    scores = plot.k_scores(choice).axes[0]
    assert dict(scores.lines[0].get_xydata()) == choice.scores


def test_wrong_arguments(model):
    with pytest.raises(ValueError, match="fitted"):
        plot.clusters(WINE, GeneticKMeans())
    with pytest.raises(ValueError, match="13 features"):
        plot.clusters(WINE[:, :9], model)
    with pytest.raises(ValueError, match="13 columns"):
        plot.clusters(WINE, model, names=["a"])


def test_the_legend_gives_each_size_in_words():
    X = np.array([[0.0, 0], [0, 1], [9, 9]])
    (legend,) = plot.clusters(X, TableKMeans(2, scale=None, random_state=0).fit(X)).legends
    assert [text.get_text() for text in legend.texts] == ["Cluster 0 (2 rows)", "Cluster 1 (1 row)"]


@pytest.mark.parametrize("choice", [None, TableKMeans()])
def test_k_scores_says_what_it_takes(choice):
    with pytest.raises(ValueError, match="result of choose_k, or the k_choice_"):
        plot.k_scores(choice)
