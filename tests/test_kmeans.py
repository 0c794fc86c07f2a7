"""The general-purpose k-means in `quantize.kmeans`."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.datasets import load_iris

from quantize import QuantizeError
from quantize.kmeans import INITS, kmeans
from quantize.kmeans.nearest import (
    compute_coefficients,
    find_nearest_centers,
    rank_lowest_scores,
    to_homogeneous,
)
from quantize.kmeans.pruning import group_points, iter_candidates


def compute_squared_distances(points, centers):
    return np.square(points[:, None] - centers).sum(axis=2)


@pytest.mark.parametrize("init", INITS)
def test_centers_recover_means_of_three_gaussians(init):
    points = np.random.default_rng(0).normal([10, 20, 30], 1, (500, 3)).reshape(-1)
    fit = kmeans(points, 3, init=init, restarts=5)
    assert np.sort(fit.centers[:, 0]) == pytest.approx([10, 20, 30], abs=0.15)


def test_iris_reaches_known_inertia_and_accuracy():
    points, species = load_iris(return_X_y=True)
    fit = kmeans(points, 3, restarts=10)
    accuracy = max(
        (np.take(mapping, fit.labels) == species).mean() for mapping in permutations(range(3))
    )
    assert fit.inertia == pytest.approx(78.851, abs=1e-3)
    assert accuracy == pytest.approx(0.8933, abs=1e-4)


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("dimension_count", [1, 2, 7])
def test_fit_is_fixed_point_of_lloyd_iteration(init, dimension_count):
    points = np.random.default_rng(dimension_count).normal(1e6, 1, (300, dimension_count))
    fit = kmeans(points, 6, init=init, tolerance=0)
    distances = compute_squared_distances(points, fit.centers)
    assert len(fit.centers) == 6
    assert (fit.labels == distances.argmin(axis=1)).all()
    assert fit.inertia == pytest.approx(distances.min(axis=1).sum())
    for label, center in enumerate(fit.centers):
        assert center == pytest.approx(points[fit.labels == label].mean(axis=0), abs=1e-6, rel=0)


@pytest.mark.parametrize("point_count", [5, 1000, 40_000])
@pytest.mark.parametrize("k", [1, 16, 95, 96, 256])
def test_nearest_center_search_matches_brute_force_including_ties(point_count, k):
    generator = np.random.default_rng(k)
    points = generator.integers(-9, 9, (point_count, 3)).astype("f4")
    centers = generator.integers(-9, 9, (k, 3)).astype("f4")
    expected = compute_squared_distances(points, centers).argmin(axis=1)
    assert (find_nearest_centers(to_homogeneous(points.T), centers) == expected).all()


def test_weights_are_equivalent_to_repeated_points():
    generator = np.random.default_rng(1)
    points = generator.normal(size=(60, 2))
    weights = generator.integers(0, 5, 60)
    weighted_fit = kmeans(points, 4, weights=weights, init=points[:4])
    repeated_fit = kmeans(points.repeat(weights, axis=0), 4, init=points[:4])
    assert weighted_fit.centers == pytest.approx(repeated_fit.centers)
    assert weighted_fit.inertia == pytest.approx(repeated_fit.inertia)


def test_empty_cluster_is_reseeded():
    fit = kmeans([0, 1, 10, 11, 20, 21], 3, init=[0, 1000, 2000])
    assert np.sort(fit.centers[:, 0]).tolist() == [0.5, 10.5, 20.5]


@pytest.mark.parametrize("init", INITS)
def test_more_centers_than_distinct_points_yields_zero_inertia(init):
    fit = kmeans([1, 1, 1, 5, 5], 4, init=init)
    assert fit.inertia == pytest.approx(0)


def test_seed_restarts_relocations_and_max_iterations_take_effect():
    points = np.random.default_rng(2).normal(size=(400, 2))
    baseline = kmeans(points, 20)
    assert (kmeans(points, 20).centers == baseline.centers).all()
    assert kmeans(points, 20, seed=1).inertia != baseline.inertia
    assert kmeans(points, 20, restarts=10).inertia < baseline.inertia
    assert kmeans(points, 20, relocations=10).inertia < baseline.inertia
    assert kmeans(points, 20, max_iterations=2).iterations == 2


@pytest.mark.parametrize(
    ("points", "k", "options"),
    [
        ([], 1, {}),
        ([1, np.nan], 1, {}),
        ([1, 2], 0, {}),
        ([1, 2], 3, {}),
        ([1, 2], 1.5, {}),
        ([1, 2], 2.0, {}),
        ([1, 2], 1, {"weights": [1]}),
        ([1, 2], 1, {"weights": [1, -1]}),
        ([1, 2], 1, {"init": "best"}),
        ([1, 2], 1, {"init": [1, 2]}),
        ([1, 2], 1, {"restarts": 0}),
    ],
)
def test_invalid_arguments_raise_quantize_error(points, k, options):
    with pytest.raises(QuantizeError):
        kmeans(points, k, **options)


@pytest.mark.parametrize("axis_count", [1, 2, 3, 4])
@pytest.mark.parametrize("shape", ["ball", "line", "constant axis", "outliers"])
@pytest.mark.parametrize("center_count", [40, 300])
def test_pruned_search_matches_linear_search_including_ties(axis_count, shape, center_count):
    generator = np.random.default_rng(axis_count)
    # Small integers make every float32 score exact, and ties frequent.
    points = generator.integers(-30, 30, (25_000, axis_count))
    if shape == "line":
        points[:] = points[:, :1]
    elif shape == "constant axis":
        points[:, 0] = 7
    elif shape == "outliers":
        points[1::1000] *= 20
    centers = generator.integers(-30, 30, (center_count, axis_count))
    homogeneous = to_homogeneous(points.T.astype(np.float32))
    expected = ((centers**2).sum(axis=1) - 2 * points @ centers.T).argmin(axis=1)
    assert np.array_equal(find_nearest_centers(homogeneous, centers), expected)
    groups = group_points(homogeneous)
    batches = iter_candidates(groups, compute_coefficients(centers.astype(np.float32)), 20_000)
    pair_count = sum(candidates.size for _, candidates in batches)
    assert pair_count < 0.7 * len(groups.radii) * center_count


def test_ranked_search_matches_sorted_distances():
    generator = np.random.default_rng(0)
    points, centers = generator.normal(size=(2000, 3)), generator.normal(size=(70, 3))
    labels = rank_lowest_scores(to_homogeneous(points.T), compute_coefficients(centers), 4)
    assert np.array_equal(labels.T, compute_squared_distances(points, centers).argsort()[:, :4])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_pruned_search_returns_labels_when_scores_overflow():
    points = np.random.default_rng(0).normal(size=(3, 40_000)).astype(np.float32) * 1e30
    labels = find_nearest_centers(to_homogeneous(points), points.T[:128])
    assert 0 <= labels.min() <= labels.max() < 128
