import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from cdetools.study import geometry


def test_prototypes_and_outcomes_worked_by_hand():
    deltas, actions = np.array([[0.0, 2], [0, 4], [0, -3]]), np.array([0, 0, 1])
    means = geometry.mean_deltas(deltas, actions, 2)
    assert means.tolist() == [[0, 3], [0, -3]]
    assert geometry.cosine(means[0], means[1]) == -1
    found = geometry.outcome_cosines(np.array([[4.0, 0]]), np.array([[4.0, 3]]), np.array([0]), means)
    assert found == pytest.approx({"right prototype": 1, "no prototype": 4 / 5, "wrong prototype": 7 / 25})


def test_a_collapsed_encoder_predicts_every_outcome_which_only_the_controls_show():
    before = np.random.default_rng(0).normal(size=(20, 8))
    means, actions = 1e-3 * np.eye(2, 8), np.arange(20) % 2
    assert min(geometry.outcome_cosines(before, before + means[actions], actions, means).values()) > 0.999


def test_neighbours_go_by_direction_not_distance():
    known, actions = np.array([[100.0, 0]] * 5 + [[0, 1]] * 5), np.repeat([0, 1], 5)
    assert geometry.nearest_neighbours(known, actions, np.array([[1, 0.5], [5, 60]])).tolist() == [0, 1]


@pytest.mark.slow
def test_umap_repeats_and_keeps_clusters_apart():
    rng, labels = np.random.default_rng(0), np.arange(54) % 3
    points = np.eye(3, 10)[labels] + 0.02 * rng.normal(size=(54, 10))  # disconnected, where a spectral start varies
    points[3:30:3] = points[0]
    threads = torch.get_num_threads()
    first = geometry.umap_projection(points, 0)
    assert torch.get_num_threads() == threads
    assert np.array_equal(first, geometry.umap_projection(points.copy(), 0))
    distances = np.linalg.norm(first[:, None] - first, axis=2) + 1e9 * np.eye(54)
    assert (labels[distances.argmin(axis=1)] == labels).all()


def test_moved_share_is_zero_for_equal_twins_and_one_for_unrelated_ones():
    one, other = np.random.default_rng(0).normal(3, 2, size=(2, 3000, 6))
    assert geometry.moved_share(one, one) == 0
    assert geometry.moved_share(one, other) == pytest.approx(1, abs=0.03)
    assert geometry.moved_share(np.array([[0.0], [4]]), np.array([[2.0], [4]])) == 2 / 16


def test_active_share_worked_by_hand_and_for_a_gaussian():
    assert geometry.active_share(np.array([[0, 5, 0, 0], [3, 0, -4, 0], [1, 1, 1, 1], [0, 0, 0, 0]])) == 7 / 16
    # The largest 44.5% of a Gaussian's entries hold 90% of its squared length.
    assert geometry.active_share(geometry.rotated(np.eye(400))) == pytest.approx(0.445, abs=0.01)


@given(st.integers(0, 1000), st.floats(1e-3, 1e3))
def test_rotation_and_scale_keep_cosines_and_scale_keeps_sparsity(seed, scale):
    values, chosen = np.random.default_rng(seed).normal(size=(6, 5)), ~np.eye(6, dtype=bool)
    turned = scale * geometry.rotated(values, seed)
    assert geometry.mean_cosine(turned, turned, chosen) == pytest.approx(geometry.mean_cosine(values, values, chosen))
    assert geometry.active_share(scale * values) == geometry.active_share(values)
