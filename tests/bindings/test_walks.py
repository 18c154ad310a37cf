"""Walks follow edges, with the right chances."""

import numpy as np
import pytest

import nearhop as nh


def test_a_dead_end_ends_a_walk():
    g = nh.Graph.from_edges([1], [2], num_nodes=3)
    expected = [[0, -1, -1, -1], [1, 2, -1, -1], [2, -1, -1, -1]]
    assert nh.random_walks(g, [0, 1, 2], 3).tolist() == expected
    assert nh.random_walks(g, [0, 1, 2], 3, p=4, q=0.5).tolist() == expected
    assert nh.random_walks(g, [2, 1], 0).tolist() == [[2], [1]]
    assert nh.random_walks(g, np.zeros(0, int), 3).shape == (0, 4)


def test_edges_that_all_weigh_nothing_are_a_dead_end():
    g = nh.Graph.from_edges([0, 1, 1], [1, 0, 2], weight=np.array([1.0, 0, 0]))
    assert nh.random_walks(g, [0], 3, weighted=True).tolist() == [[0, 1, -1, -1]]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("p", "q"), [(1, 1), (0.25, 1), (4, 0.5), (0.5, 3), (1e-9, 1e9), (1e9, 1e-9), (1e3, 1e-2)]
)
def test_each_step_has_the_chance_that_node2vec_gives_it(weighted, p, q):
    rng = np.random.default_rng(0)
    size = 7
    # Directed, with loops, repeated edges and weights of zero.
    src, dst = rng.integers(size, size=(2, 32))
    weight = rng.choice([0, 0.5, 1, 3, 8], size=len(src))
    g = nh.Graph.from_edges(src, dst, size, weight)
    mass = np.zeros((size, size))
    np.add.at(mass, (src, dst), weight if weighted else 1)
    assert mass.sum(axis=1).all()
    bias = np.full((size, size), 1 / q)
    bias[src, dst] = 1
    np.fill_diagonal(bias, 1 / p)

    def assert_drawn_by(counts, masses):
        chances = masses / masses.sum(axis=-1, keepdims=True)
        expected = chances * counts.sum(axis=-1, keepdims=True)
        assert not counts[chances == 0].any()
        assert (abs(counts - expected) <= 4.5 * np.sqrt(expected * (1 - chances)) + 1).all()

    walks = nh.random_walks(g, np.arange(28_000) % size, 4, weighted=weighted, p=p, q=q)
    firsts = np.zeros((size, size))
    np.add.at(firsts, (walks[:, 0], walks[:, 1]), 1)
    assert_drawn_by(firsts, mass)
    others = np.zeros((size, size, size))
    np.add.at(others, (walks[:, :-2], walks[:, 1:-1], walks[:, 2:]), 1)
    assert_drawn_by(others, bias[:, None, :] * mass[None])


def test_the_bias_finds_neighbours_in_rows_of_any_length():
    rng = np.random.default_rng(2)
    size = 300
    is_edge = rng.random((size, size)) < np.linspace(0.02, 0.6, size)[:, None]
    g = nh.Graph.from_edges(*is_edge.nonzero(), size)
    # It steps to a neighbour of the node before, and never back, wherever it can.
    before, here, after = nh.random_walks(g, np.arange(3000) % size, 2, p=1e9, q=1e9).T
    could = (is_edge[before] & is_edge[here] & (np.arange(size) != before[:, None])).any(axis=1)
    assert could.mean() > 0.8
    assert is_edge[before, after][could].all()
    # And here it avoids them.
    before, here, after = nh.random_walks(g, np.arange(3000) % size, 2, p=1e9, q=1e-9).T
    could = (~is_edge[before] & is_edge[here] & (np.arange(size) != before[:, None])).any(axis=1)
    assert not is_edge[before, after][could].any()


def test_a_walk_depends_on_the_seed_and_its_start_alone():
    rng = np.random.default_rng(1)
    src, dst = rng.integers(1000, size=(2, 20_000))
    weight = rng.random(len(src))

    def walk(starts, seed=0, order=slice(None)):
        g = nh.Graph.from_edges(src[order], dst[order], 1000, np.ceil(weight * 4)[order])
        return nh.random_walks(g, starts, 20, seed, q=2)

    starts = rng.permutation(1000)
    try:
        nh.set_num_threads(1)
        walks = walk(np.arange(1000))
        nh.set_num_threads(7)
        np.testing.assert_array_equal(walk(starts, order=rng.permutation(len(src))), walks[starts])
    finally:
        nh.set_num_threads(0)
    twice = walk([5, 9, 5])
    np.testing.assert_array_equal(twice[:2], walks[[5, 9]])
    assert (twice[2] != twice[0]).any()
    assert (walk([5], seed=1) != walks[5]).any()


@pytest.mark.parametrize(
    ("weight", "arguments", "message"),
    [
        (None, {"starts": [0, 2]}, r"starts\[1\]"),
        (None, {"length": 10**7}, "length must be from 0 to"),
        (None, {"p": 0}, "p must be from"),
        (None, {"q": float("nan")}, "q must be from"),
        (None, {"weighted": True}, "has no weights"),
        (np.array([-1.0]), {"weighted": True}, "found -1 on the edge 0 -> 1"),
    ],
)
def test_bad_arguments_are_named(weight, arguments, message):
    g = nh.Graph.from_edges([0], [1], weight=weight)
    with pytest.raises(ValueError, match=message):
        nh.random_walks(g, **{"starts": [0], "length": 2} | arguments)


def test_weighted_walks_do_not_depend_on_those_before():
    rng = np.random.default_rng(0)
    src, dst = rng.integers(300, size=(2, 60_000))
    src[::2] = dst[1::2] = 0  # a hub, whose table all threads want at once
    weight, starts = rng.random(len(src)), np.arange(3000) % 300
    fresh, used = (nh.Graph.from_edges(src, dst, 300, weight) for _ in range(2))
    nh.random_walks(used, [7], 5, weighted=True)
    first = nh.random_walks(fresh, starts, 4, weighted=True)
    for g in fresh, used:
        assert np.array_equal(nh.random_walks(g, starts, 4, weighted=True), first)


def test_a_bad_weight_is_refused_though_no_walk_reaches_it():
    g = nh.Graph.from_edges([0, 3], [1, 2], weight=np.array([1.0, -2]))
    with pytest.raises(ValueError, match="found -2 on the edge 3 -> 2"):
        nh.random_walks(g, [0], 3, weighted=True)
