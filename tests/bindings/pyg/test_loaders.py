"""The neighbour loaders beside PyG's. Without pyg-lib, a plain Python sampler stands in for it."""

import copy
import itertools
import pickle
import warnings
from collections import Counter

import numpy as np
import pytest
import torch
import torch_geometric as pyg
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

import nearhop as nh
from nearhop.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler

WRITES, WRITTEN = ("user", "writes", "post"), ("post", "rev_writes", "user")
CITES, TAGS = ("post", "cites", "post"), ("tag", "marks", "post")


def random_edges(num_src, num_dst, count, in_order):
    """A multigraph with loops, a hub and an isolated last node."""
    src, dst = torch.randint(num_src - 1, (count,)), torch.randint(num_dst - 1, (count,))
    dst[: count // 6] = 2
    edges = torch.stack([src, dst])
    return edges[:, torch.argsort(dst * num_src + src)] if in_order else edges


def homogeneous(in_order=False, nodes=60, edges=150):
    torch.manual_seed(0)
    return Data(
        x=torch.randn(nodes, 3),
        y=torch.arange(nodes) % 4,
        train_mask=torch.rand(nodes) < 0.4,
        other=np.arange(2 * nodes).reshape(nodes, 2),
        edge_index=random_edges(nodes, nodes, edges, in_order),
        edge_attr=torch.randn(edges, 2),
        weight=torch.rand(edges) + 0.1,
        pair_index=torch.randint(9, (2, edges)),
        name="kept",
        scale=torch.ones(7),
    )


def heterogeneous(in_order=False):
    torch.manual_seed(0)
    data = HeteroData(name="kept")
    data["user"].x, data["post"].x = torch.randn(20, 3), torch.randn(30, 3)
    data["tag"].num_nodes, data["unlinked"].x = 6, torch.randn(4, 3)
    for key, count in ((WRITES, 40), (WRITTEN, 35), (CITES, 50), (TAGS, 25)):
        sizes = data[key[0]].num_nodes, data[key[2]].num_nodes
        data[key].edge_index = random_edges(*sizes, count, in_order)
        data[key].edge_attr = torch.randn(count, 2)
    return data


class TakesAll(pyg.sampler.NeighborSampler):
    """What pyg-lib does when each fan-out is -1 or 0."""

    def _sample(self, seed, seed_time=None):
        if self.is_hetero:
            types, fanouts = self.node_types, self.num_neighbors.get_values(self.edge_types)
            csc = {k: (self.colptr_dict[n], self.row_dict[n]) for k, n in self.to_rel_type.items()}
        else:
            key, types, seed = (None, None, None), [None], {None: seed}
            fanouts, csc = {key: self.num_neighbors.values}, {key: (self.colptr, self.row)}
        owners = itertools.count() if self.disjoint else itertools.repeat(0)
        nodes = {t: [] for t in types} | {
            t: [(next(owners), n) for n in seed[t].tolist()] for t in seed
        }
        edges, edge_counts = {k: [] for k in csc}, {k: [] for k in csc}
        node_counts = {t: [len(nodes[t])] for t in types}
        for hop in range(self.num_neighbors.num_hops):
            for key, (colptr, row) in csc.items():
                sources, before, end = nodes[key[0]], len(edges[key]), sum(node_counts[key[2]])
                for dst in range(end - node_counts[key[2]][-1], end) if fanouts[key][hop] else ():
                    owner, node = nodes[key[2]][dst]
                    for edge in range(colptr[node], colptr[node + 1]):
                        source = owner, int(row[edge])
                        sources += [source] * (source not in sources)
                        edges[key].append((sources.index(source), dst, edge))
                edge_counts[key].append(len(edges[key]) - before)
            for t in types:
                node_counts[t].append(len(nodes[t]) - sum(node_counts[t]))

        def column(lists, i):
            return {k: torch.tensor([r[i] for r in v], dtype=torch.long) for k, v in lists.items()}

        fields = [column(nodes, 1), *(column(edges, i) for i in range(3))]
        fields += [column(nodes, 0) if self.disjoint else None, node_counts, edge_counts]
        if self.is_hetero:
            return HeteroSamplerOutput(*fields)
        return SamplerOutput(*(field and next(iter(field.values())) for field in fields))


def pygs(loader, data, num_neighbors, *arguments, **options):
    """PyG's loader of the same name, for edges that are in order."""
    shared = {k: options[k] for k in ("disjoint", "subgraph_type") if k in options}
    kind = pyg.sampler.NeighborSampler if pyg.typing.WITH_PYG_LIB else TakesAll
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sampler = kind(data, num_neighbors, is_sorted=True, **shared)
    theirs = getattr(pyg.loader, loader.__name__)
    return theirs(data, num_neighbors, *arguments, neighbor_sampler=sampler, **options)


def epoch(loader, seed=1):
    torch.manual_seed(seed)
    return list(loader)


def first_batch(loader, seed=1):
    torch.manual_seed(seed)
    return next(iter(loader))


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    for mine, other in zip(ours.stores, theirs.stores, strict=True):
        assert set(mine) == set(other)
        for key, value in other.items():
            if isinstance(value, torch.Tensor):
                torch.testing.assert_close(mine[key], value, rtol=0, atol=0, msg=key)
            else:
                assert mine[key] == value, key


def assert_same_epochs(ours, theirs):
    assert len(ours) == len(theirs) > 0
    for pair in zip(ours, theirs, strict=True):
        assert_same(*pair)


def assert_edges_are_real(batch, data):
    assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
    assert torch.equal(batch.x, data.x[batch.n_id])
    assert torch.equal(batch.edge_attr, data.edge_attr[batch.e_id])


SHAPES = [{}, {"disjoint": True}, {"subgraph_type": "bidirectional"}]
NEGATIVES = [
    {},
    {"edge_label": torch.arange(9) % 2},
    {"neg_sampling": "binary"},
    {"neg_sampling_ratio": 1.5, "edge_label": torch.arange(9) % 3},
    {"neg_sampling": "triplet"},
    {"neg_sampling": {"mode": "triplet", "amount": 3}},
]


@pytest.mark.parametrize("options", SHAPES, ids=str)
@pytest.mark.parametrize("fanouts", [[-1, -1], [-1, 0, -1], []], ids=str)
@pytest.mark.parametrize("seeds", [None, "train_mask", [59, 2, 7]], ids=str)
def test_node_batches_equal_pygs(seeds, fanouts, options):
    data = homogeneous(in_order=True)
    arguments = data, fanouts, data[seeds] if isinstance(seeds, str) else seeds
    options = options | {"batch_size": 23, "shuffle": True}
    ours, theirs = (
        NeighborLoader(*arguments, **options),
        pygs(NeighborLoader, *arguments, **options),
    )
    assert len(ours) == len(theirs)
    assert_same_epochs(epoch(ours), epoch(theirs))


@pytest.mark.parametrize("options", SHAPES, ids=str)
@pytest.mark.parametrize("seeds", ["post", ("user", torch.tensor([2, 19, 5])), "tag"], ids=str)
def test_heterogeneous_batches_equal_pygs(seeds, options):
    data = heterogeneous(in_order=True)
    fanouts = {WRITES: [-1, -1], WRITTEN: [-1, -1], CITES: [-1, 0], TAGS: [0, -1]}
    arguments, options = (data, fanouts, seeds), options | {"batch_size": 8}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot convert to bidirectional")
        assert_same_epochs(
            epoch(NeighborLoader(*arguments, **options)),
            epoch(pygs(NeighborLoader, *arguments, **options)),
        )


@pytest.mark.parametrize("negatives", NEGATIVES, ids=range(len(NEGATIVES)))
@pytest.mark.parametrize("options", SHAPES, ids=str)
def test_link_batches_equal_pygs(options, negatives):
    data = homogeneous(in_order=True)
    arguments = data, [-1, -1], torch.randint(60, (2, 9))
    options = options | negatives | {"batch_size": 4, "shuffle": True}
    assert_same(
        first_batch(LinkNeighborLoader(*arguments, **options)),
        first_batch(pygs(LinkNeighborLoader, *arguments, **options)),
    )


@pytest.mark.parametrize("negatives", NEGATIVES, ids=range(len(NEGATIVES)))
@pytest.mark.parametrize("key", [WRITES, CITES, ("user", "likes", "post")], ids=str)
@pytest.mark.parametrize("disjoint", [False, True])
def test_heterogeneous_link_batches_equal_pygs(disjoint, key, negatives):
    data = heterogeneous(in_order=True)
    arguments = data, [-1, -1], (key, torch.randint(20, (2, 9)))
    options = negatives | {"batch_size": 4, "disjoint": disjoint}
    assert_same(
        first_batch(LinkNeighborLoader(*arguments, **options)),
        first_batch(pygs(LinkNeighborLoader, *arguments, **options)),
    )


@pytest.mark.parametrize("weight_attr", [None, "weight"])
@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("replace", [False, True])
def test_each_node_is_expanded_once_by_its_hops_fanout(replace, disjoint, weight_attr):
    data, fanouts, seeds = homogeneous(edges=400), [3, 20, 2], [2, 59, 8, 2]
    options = {"replace": replace, "disjoint": disjoint, "weight_attr": weight_attr}
    batch = first_batch(NeighborLoader(data, fanouts, seeds, batch_size=4, **options))
    assert_edges_are_real(batch, data)
    assert batch.n_id[:4].tolist() == seeds
    src, dst = batch.edge_index
    limit = torch.tensor([*fanouts, 0]).repeat_interleave(torch.tensor(batch.num_sampled_nodes))
    degree = data.edge_index[1].bincount(minlength=60)[batch.n_id]
    expected = limit * (degree > 0) if replace else torch.minimum(limit, degree)
    assert torch.equal(dst.bincount(minlength=batch.num_nodes), expected)
    assert [int(n.sum()) for n in expected.split(batch.num_sampled_nodes)][:3] == (
        batch.num_sampled_edges
    )
    assert replace or len((dst * 400 + batch.e_id).unique()) == batch.num_edges
    if disjoint:
        assert torch.equal(batch.batch[src], batch.batch[dst])
        assert len((batch.batch * 60 + batch.n_id).unique()) == batch.num_nodes
    else:
        assert len(batch.n_id.unique()) == batch.num_nodes - 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, dict.fromkeys(itertools.combinations(range(4), 2), 1 / 6)),
        (
            {"replace": True},
            {p: len(set(p)) / 16 for p in itertools.combinations_with_replacement(range(4), 2)},
        ),
        ({"weight_attr": "w"}, {(0, 1): 1 / 6, (0, 2): 5 / 12, (1, 2): 5 / 12}),
        (
            {"weight_attr": "w", "replace": True},
            {(0, 0): 1 / 16, (1, 1): 1 / 16, (2, 2): 1 / 4, (0, 1): 1 / 8, (0, 2): 1 / 4}
            | {(1, 2): 1 / 4},
        ),
    ],
)
def test_two_of_four_neighbours_are_drawn_fairly(options, expected):
    edges = torch.tensor([[3, 1, 2, 0], [4, 4, 4, 4]])
    data = Data(edge_index=edges, w=torch.tensor([0, 1, 2, 1]), num_nodes=5)
    batch = NeighborLoader(data, [2], [4], **options)(torch.zeros(60_000, dtype=torch.long))
    pairs = batch.n_id[batch.edge_index[0]].view(-1, 2).sort().values
    counts = Counter(map(tuple, pairs.tolist()))
    assert counts == pytest.approx({p: 60_000 * share for p, share in expected.items()}, abs=600)


def test_an_induced_subgraph_has_every_edge_between_its_nodes():
    data = homogeneous(edges=400)
    batch = first_batch(NeighborLoader(data, [2, 2], batch_size=4, subgraph_type="induced"))
    assert_edges_are_real(batch, data)
    inside = torch.isin(data.edge_index, batch.n_id).all(dim=0)
    assert sorted(batch.e_id.tolist()) == inside.nonzero().view(-1).tolist()
    assert 4 < batch.num_nodes <= 28
    assert "num_sampled_edges" not in batch


def test_a_model_that_trims_its_layers_gives_the_whole_graphs_result():
    data = homogeneous()
    model = pyg.nn.GraphSAGE(3, 8, num_layers=3)
    expected = model(data.x, data.edge_index)
    for batch in NeighborLoader(data, [-1] * 3, batch_size=25):
        result = model(
            batch.x,
            batch.edge_index,
            num_sampled_nodes_per_hop=batch.num_sampled_nodes,
            num_sampled_edges_per_hop=batch.num_sampled_edges,
        )
        torch.testing.assert_close(result[: batch.batch_size], expected[batch.input_id])


def test_large_attributes_of_any_type_and_layout_are_cut_as_pyg_cuts_them():
    data = homogeneous(nodes=3000, edges=9000)
    wide = torch.randn(3000, 128)
    data.update(
        {
            "f32": wide,
            "f64": wide.double().view(3000, 4, 2, 2, 8),
            "bf16": wide.bfloat16(),
            "odd": wide.half()[:, :127].contiguous(),
            "shifted": torch.cat([wide.half().view(-1), wide.half()[0]])[1:-127].view(3000, 128),
            "flags": wide > 0,
            "complex": torch.complex(wide, wide).conj(),
            "strided": wide[:, ::2],
            "columns": wide.t().contiguous().t(),
            "learnt": wide.clone().requires_grad_(),
            "n_id": torch.arange(3000) + 5,
        }
    )
    options = {"batch_size": 1000, "neighbor_sampler": NeighborSampler(data, [3, 3])}
    ours = first_batch(NeighborLoader(data, [3, 3], **options))
    assert_same(ours, first_batch(pyg.loader.NeighborLoader(data, [3, 3], **options)))
    assert ours.learnt.requires_grad


def test_the_options_of_pygs_loader_and_torchs_apply():
    def without_the_first_edge(out):
        out.row, out.col, out.edge = out.row[1:], out.col[1:], out.edge[1:]
        return out

    data = homogeneous()
    loader = NeighborLoader(
        data,
        [2],
        batch_size=2,
        sampler=[2, 9, 4],
        drop_last=True,
        transform=lambda batch: [batch],
        transform_sampler_output=without_the_first_edge,
    )
    ((batch,),) = loader
    assert isinstance(loader, pyg.loader.NeighborLoader)
    assert (len(loader), batch.input_id.tolist()) == (1, [2, 9])
    assert batch.num_edges == batch.num_sampled_edges[0] - 1
    assert_edges_are_real(batch, data)
    loader.node_sampler.num_neighbors = [1, 1, 1]
    assert len(first_batch(loader)[0].num_sampled_edges) == 3


@pytest.mark.filterwarnings("ignore:Using 'TakesAll'")
def test_a_sampler_that_is_given_is_used():
    data = homogeneous()
    batch = first_batch(NeighborLoader(data, [1], [2], neighbor_sampler=TakesAll(data, [-1])))
    assert batch.num_edges == (data.edge_index[1] == 2).sum()
    assert_edges_are_real(batch, data)


def draws(batches):
    return [tuple(batch.e_id.tolist()) for batch in batches]


def around_the_hub(**options):
    return NeighborLoader(homogeneous(edges=400), [5, 2], [2] * 4, **options)


def test_torchs_seed_decides_the_draws_at_any_thread_count():
    loader = around_the_hub()
    assert draws(epoch(loader, 1)) == draws(epoch(loader, 1)) != draws(epoch(loader, 2))
    assert len(set(draws([*loader, *loader]))) == 8

    large = NeighborLoader(homogeneous(nodes=5000, edges=80_000), [8, 8], batch_size=2000)
    threads = torch.get_num_threads()
    try:
        batches = [(torch.set_num_threads(n), first_batch(large))[1] for n in (1, 3)]
    finally:
        torch.set_num_threads(threads)
    assert_same(*batches)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "options", [{}, {"persistent_workers": True}, {"filter_per_worker": False}], ids=str
)
def test_forked_workers_draw_afresh_after_threaded_work(options):
    nh.spmm(nh.Graph.from_edges(*np.tile(np.arange(10**5), (2, 1))), torch.ones(10**5, 16))
    options = options | {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    loader = around_the_hub(**options)
    first = epoch(loader)
    assert len(set(draws([*first, *loader]))) == 8
    twin = copy.deepcopy(loader)
    assert draws(epoch(twin)) == draws(first)
    # Left to the garbage collector, persistent workers take seconds to end.
    loader._iterator = twin._iterator = None
    for batch in first:
        assert_edges_are_real(batch, loader.data)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_spawned_worker_gives_a_forked_ones_batches():
    def batches(context):
        options = {"weight_attr": "weight", "neg_sampling": "binary", "batch_size": 50}
        workers = {"num_workers": 1, "multiprocessing_context": context}
        return epoch(LinkNeighborLoader(homogeneous(), [2, 2], **options, **workers))

    assert_same_epochs(batches("spawn"), batches("fork"))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_loader_gives_equal_batches(duplicate):
    for loader in (
        around_the_hub(weight_attr="weight", replace=True),
        LinkNeighborLoader(heterogeneous(), [2, 2], WRITES, neg_sampling="triplet", batch_size=16),
    ):
        assert_same_epochs(epoch(duplicate(loader)), epoch(loader))


def test_edges_may_be_an_edge_index_or_narrow_integers():
    data = homogeneous()
    expected = first_batch(NeighborLoader(data, [2, 2], batch_size=9))
    for edges in (pyg.EdgeIndex(data.edge_index), data.edge_index.int()):
        data.edge_index = edges
        batch = first_batch(NeighborLoader(data, [2, 2], batch_size=9))
        torch.testing.assert_close(batch.edge_index, expected.edge_index.to(edges.dtype))


def test_a_graph_without_edges_gives_its_seeds():
    for edges in ({}, {"edge_index": torch.empty(2, 0, dtype=torch.long)}):
        (batch,) = NeighborLoader(Data(x=torch.eye(3), **edges), [2, 2], batch_size=3)
        assert (batch.num_sampled_nodes, batch.num_sampled_edges) == ([3, 0, 0], [0, 0])


@pytest.mark.parametrize(
    ("changes", "options", "error", "message"),
    [
        ({}, {"time_attr": "y"}, NotImplementedError, "time_attr"),
        ({}, {"temporal_strategy": "last"}, NotImplementedError, "temporal_strategy"),
        ({}, {"input_time": torch.zeros(60)}, ValueError, "input_time"),
        ({}, {"data": (None, None)}, NotImplementedError, "FeatureStore"),
        ({"adj_t": torch.eye(60).to_sparse()}, {}, NotImplementedError, "adj_t"),
        ({}, {"disjoint": True, "subgraph_type": "induced"}, ValueError, "disjoint and induced"),
        ({}, {"weight_attr": "missing"}, KeyError, "missing"),
        ({"weight": -torch.ones(150)}, {"weight_attr": "weight"}, ValueError, "not negative"),
        ({"num_nodes": 10}, {}, ValueError, r"(src|dst)\[\d+\]"),
        ({}, {"input_nodes": [60]}, ValueError, r"seeds\[0\]"),
        ({}, {"input_nodes": torch.ones(2)}, TypeError, "integers"),
        ({}, {"num_neighbors": {WRITES: [1]}}, TypeError, "num_neighbors"),
    ],
)
def test_what_cannot_be_done_is_named(changes, options, error, message):
    arguments = {"data": homogeneous().update(changes), "num_neighbors": [2]} | options
    with pytest.raises(error, match=message):
        list(NeighborLoader(**arguments))
