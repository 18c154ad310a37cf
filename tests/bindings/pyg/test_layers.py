"""Each layer gives PyG's outputs and gradients, with every option, and does so on its own path."""

import copy
import itertools
import random
import zlib

import pytest
import torch
import torch_geometric.nn as theirs
from torch_geometric import EdgeIndex
from torch_geometric.typing import WITH_TORCH_SPARSE, SparseTensor

import nearhop.pyg as ours

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SRC, DST, WIDTH, DST_WIDTH, EDGE_WIDTH, RELATIONS = 23, 17, 6, 5, 3, 4
FLOWS = ["source_to_target", "target_to_source"]
REDUCERS = ["add", "mean", "max", "min"]
EITHER = [False, True]
FORMS = ["plain", "int32", "strided", "EdgeIndex", "csr", "coo", "csc"]
SPARSE = {"csr": torch.sparse_csr, "coo": torch.sparse_coo, "csc": torch.sparse_csc}
if WITH_TORCH_SPARSE:  # an add-on that is compiled for each version of torch
    SPARSE |= {"SparseTensor": None, "SparseTensor without values": None}
    FORMS += list(SPARSE)[-2:]
WEIGHTS = [None, "constant", "learned"]
SIDES = ["one", "pair", "same width", "no dst"]
SCALING = {"add_self_loops": EITHER, "cached": EITHER, "flow": FLOWS}
ATTENTION = {
    "heads": [1, 3],
    "concat": EITHER,
    "bias": EITHER,
    "edge_dim": [None, 1, EDGE_WIDTH],
    "flow": FLOWS,
}
GAT = ATTENTION | {
    "add_self_loops": EITHER,
    "negative_slope": [0.2, 0.0, 1.5],
    "fill_value": ["mean", 0.5, "max", torch.tensor(2.0)],
    "residual": EITHER,
}
# The choices for each layer's constructor, and for its call.
CHOICES = {
    "GCNConv": (
        SCALING | {"improved": EITHER, "normalize": EITHER, "bias": EITHER},
        {"weight": WEIGHTS},
    ),
    "SGConv": (SCALING | {"K": [1, 3], "bias": EITHER}, {"weight": WEIGHTS}),
    "APPNP": (
        SCALING | {"K": [1, 3], "alpha": [0.0, 0.2, 1.0], "normalize": EITHER},
        {"weight": WEIGHTS},
    ),
    "GCN2Conv": (
        SCALING
        | {
            "alpha": [0.0, 0.2],
            "theta": [None, 0.7],
            "shared_weights": EITHER,
            "normalize": EITHER,
        },
        {"weight": WEIGHTS},
    ),
    "LGConv": ({"normalize": EITHER, "flow": FLOWS}, {"weight": WEIGHTS}),
    "SAGEConv": (
        {
            "aggr": REDUCERS,
            "normalize": EITHER,
            "root_weight": EITHER,
            "project": EITHER,
            "bias": EITHER,
            "flow": FLOWS,
        },
        {"sides": SIDES},
    ),
    "GraphConv": (
        {"aggr": REDUCERS, "bias": EITHER, "flow": FLOWS},
        {"sides": SIDES, "weight": WEIGHTS},
    ),
    "GINConv": (
        {"eps": [0.0, 0.3], "train_eps": EITHER, "flow": FLOWS},
        {"sides": ["one", "same width", "no dst"]},
    ),
    "GINEConv": (
        {"eps": [0.0, 0.3], "train_eps": EITHER, "edge_dim": [None, EDGE_WIDTH], "flow": FLOWS},
        {"sides": ["one", "same width", "no dst"]},
    ),
    "RGCNConv": (
        {
            "aggr": REDUCERS,
            "num_bases": [None, 2],
            "root_weight": EITHER,
            "bias": EITHER,
            "flow": FLOWS,
        },
        {"sides": SIDES[:3], "form": FORMS[:4]},
    ),
    "GATConv": (GAT, {"sides": SIDES, "returns": [None, False, True]}),
    "GATv2Conv": (
        GAT | {"share_weights": EITHER},
        {"sides": SIDES[:3], "returns": [None, False, True]},
    ),
    "TransformerConv": (
        ATTENTION | {"beta": EITHER, "root_weight": EITHER},
        {"sides": SIDES[:3], "returns": [None, False, True]},
    ),
}
CASES_PER_LAYER = 100


def multigraph(rows, columns):
    """Directed, with duplicates, repeated loops, a hub each way, and isolated nodes at the end."""
    first, second = torch.randint(rows - 2, (70,)), torch.randint(columns - 2, (70,))
    first[:15], second[15:35] = 1, 2
    loops = torch.tensor([[0, 3, 3, 5, 4, 4], [0, 3, 3, 5, 6, 6]])
    edges = torch.cat([torch.stack([first, second]), loops], dim=1)
    return edges[:, torch.randperm(edges.shape[1])]


def leaf(*shape, dtype):
    return torch.randn(shape).to(dtype).requires_grad_()


def make_layer(library, name, options, sides):
    options, sizes = dict(options), (WIDTH, DST_WIDTH) if sides == "pair" else WIDTH
    if name in ("GINConv", "GINEConv"):
        arguments = [torch.nn.Sequential(torch.nn.Linear(WIDTH, 4), torch.nn.Tanh())]
    elif name == "GCN2Conv":
        arguments, options["layer"] = [WIDTH], options["theta"] and 2
    else:
        arguments = {"APPNP": [], "LGConv": [], "RGCNConv": [sizes, 4, RELATIONS]}.get(
            name, [sizes, 4]
        )
    return getattr(library, name)(*arguments, **options).double()


def make_call(
    name, options, sides="one", weight=None, form="plain", returns=None, dtype=torch.float64
):
    """A function that calls a layer, and the leaves that it uses."""
    # With a reversed flow, PyG's other layers index each side by the other's numbers.
    is_square = sides == "one" or (options["flow"] == FLOWS[1] and name != "TransformerConv")
    columns = SRC if is_square else DST
    x_src, x_dst = (
        leaf(SRC, WIDTH, dtype=dtype),
        leaf(columns, DST_WIDTH if sides == "pair" else WIDTH, dtype=dtype),
    )
    x = {"one": x_src, "no dst": (x_src, None)}.get(sides, (x_src, x_dst))
    edges = multigraph(SRC, columns)
    if name == "TransformerConv" and options["flow"] == FLOWS[1] and form not in SPARSE:
        edges = edges.flip(0)
    if form in SPARSE:
        edges = edges.flip(0).unique(dim=1).flip(0)
    count = edges.shape[1]
    values = (torch.rand(count) + 0.5).to(dtype).requires_grad_(weight == "learned")
    edge_width = options.get("edge_dim") or (WIDTH if name == "GINEConv" else None)
    edge_attr = None if edge_width is None else leaf(count, edge_width, dtype=dtype)
    edge_type = torch.randint(RELATIONS - 1, (count,))

    def graph(layer):
        if form.startswith("SparseTensor"):
            given = values if form == "SparseTensor" else None
            return SparseTensor(edges[1], None, edges[0], given, (columns, SRC))
        if form in SPARSE:
            matrix = torch.sparse_coo_tensor(edges.flip(0), values, (columns, SRC)).coalesce()
            return matrix.to_sparse(layout=SPARSE[form])
        if form == "EdgeIndex":
            return EdgeIndex(edges, sparse_size=(SRC, columns) if sides == "no dst" else None)
        # With int32 indices, torch 2.14's own scatter has wrong gradients.
        if form == "int32" and hasattr(layer, "fallback_reason"):
            return edges.int()
        return edges.t().contiguous().t() if form == "strided" else edges

    def call(layer):
        keywords = {}
        if weight and form not in SPARSE:
            keywords["edge_weight"] = values
        if edge_attr is not None:
            keywords["edge_attr"] = (
                edge_attr[:, 0] if edge_width == 1 and "GAT" in name else edge_attr
            )
        if name == "RGCNConv":
            keywords["edge_type"] = edge_type
        if sides == "no dst":
            keywords["size"] = SRC, columns
        if returns is not None:
            keywords["return_attention_weights"] = returns
        return layer(x, *[x_dst][: name == "GCN2Conv"], graph(layer), **keywords)

    return call, [t for t in (x_src, x_dst, values, edge_attr) if t is not None and t.requires_grad]


def results_of(layer, call, leaves, curve=torch.sin):
    result = call(layer)
    out, (edges, weights) = result if isinstance(result, tuple) else (result, (None, None))
    loss = curve(out).sum() + (0 if weights is None else weights.square().sum())
    grads = torch.autograd.grad(loss, [*leaves, *layer.parameters()], allow_unused=True)
    return out, None if edges is None else edges.to_dense().long(), weights, grads


def takes_pygs_path(name, options, call):
    """The only combinations of these options that we leave to PyG."""
    is_sparse_gat = "GAT" in name and call["form"] in SPARSE
    return is_sparse_gat and (call["returns"] is not None or options["edge_dim"] is not None)


@pytest.mark.parametrize("name", CHOICES)
def test_a_layer_equals_pygs_under_random_options(name, monkeypatch):
    # pyg-lib's softmax, if it is installed, fails in float64.
    monkeypatch.setattr("torch_geometric.typing.WITH_SOFTMAX", False)
    draw = random.Random(zlib.crc32(name.encode()))
    of_layer, of_call = CHOICES[name]
    of_call = {"form": FORMS} | of_call
    unseen = {(key, str(value)) for key, values in (of_layer | of_call).items() for value in values}
    for seed in range(CASES_PER_LAYER):
        options, how = ({k: draw.choice(v) for k, v in c.items()} for c in (of_layer, of_call))
        if how["form"].startswith("SparseTensor") and "returns" in how:
            how["returns"] = None
        if how["form"] in SPARSE:
            options["flow"] = FLOWS[0]
            if "GAT" in name and seed % 2:
                options["edge_dim"] = how["returns"] = None
        torch.manual_seed(seed)
        call, leaves = make_call(name, options, **how)
        try:
            reference = make_layer(theirs, name, options, how.get("sides"))
            for parameter in reference.parameters():
                torch.nn.init.normal_(parameter, std=0.5)
            state = copy.deepcopy(reference.state_dict())
            expected = results_of(reference, call, leaves)
        except (
            AssertionError,
            NotImplementedError,
            RuntimeError,
            ValueError,
            IndexError,
            TypeError,
        ):
            continue  # PyG refuses this combination
        layer = make_layer(ours, name, options, how.get("sides"))
        layer.load_state_dict(state)
        case = f"{options}, {how}"
        assert repr(layer) == repr(reference)
        torch.testing.assert_close(
            results_of(layer, call, leaves), expected, msg=lambda m, c=case: f"{c}: {m}"
        )
        if layer.fallback_reason is None:
            unseen -= {(key, str(value)) for key, value in (options | how).items()}
        else:
            assert takes_pygs_path(name, options, how), f"{case}: {layer.fallback_reason}"
    assert unseen <= {("form", "csc")}  # which PyG cannot scale, or add loops to


def assert_near(found, expected, share, case):
    """All results, and all gradients, as one vector each: alone, one may be all rounding error."""
    for parts in (slice(0, 3, 2), 3):
        pairs = [
            pair for pair in zip(found[parts], expected[parts], strict=True) if pair[1] is not None
        ]
        ours, exact = (
            torch.cat([x.double().flatten() for x in side]) for side in zip(*pairs, strict=True)
        )
        assert (ours - exact).norm() <= share * exact.norm(), case


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CHOICES)
def test_a_layer_in_16_bits_or_under_autocast_is_near_pygs_and_has_its_types(
    name, half, monkeypatch
):
    monkeypatch.setattr("torch_geometric.typing.WITH_SOFTMAX", False)
    draw, compared = random.Random(zlib.crc32(name.encode())), set()
    # The types of the parameters and of the arguments, and whether autocast is on.
    modes = [(half, half, False), (torch.float32, torch.float32, True), (torch.float32, half, True)]
    for seed, mode in enumerate(modes * 4):
        options, how = ({k: draw.choice(v) for k, v in c.items()} for c in CHOICES[name])
        # Rounding makes ties, whose gradients PyG shares out.
        options |= {"aggr": draw.choice(REDUCERS[:2])} if "aggr" in options else {}
        how["form"], case = "plain", f"{mode}, {options}, {how}"

        def run(library, of_layer, of_call, autocast, seed=seed, options=options, how=how):
            torch.manual_seed(seed)
            call, leaves = make_call(name, options, **how, dtype=of_call)
            layer = make_layer(library, name, options, how.get("sides")).to(of_layer)
            call = torch.autocast("cpu", half, enabled=autocast)(call)
            return layer, results_of(layer, call, leaves, lambda out: out * torch.rand(out.shape))

        try:
            exact, pygs = run(theirs, torch.float64, torch.float64, False)[1], run(theirs, *mode)[1]
        except (AssertionError, RuntimeError, ValueError, IndexError, TypeError):
            continue  # PyG refuses this combination
        if pygs[0].isnan().any():  # in float16, torch cannot normalise a row of zeros
            continue
        layer, found = run(ours, *mode)
        assert layer.fallback_reason is None, case
        assert_near(found, exact, 12 * torch.finfo(half).eps, case)
        # Outside autocast, PyG's RGCNConv gives float32 by accident.
        assert found[0].dtype == (pygs[0].dtype if mode[2] else half), case
        assert found[2] is None or found[2].dtype == pygs[2].dtype, case
        compared.add(mode)
    assert compared == set(modes)


@pytest.mark.parametrize("name", ["GCNConv", "SGConv", "APPNP", "GCN2Conv"])
def test_a_cached_layer_keeps_its_first_graph_until_it_is_reset(name):
    options = {key: values[-1] for key, values in CHOICES[name][0].items()} | {"flow": FLOWS[0]}
    options |= {"alpha": 0.2} if "alpha" in options else {}
    reference, layer = (make_layer(library, name, options, "one") for library in (theirs, ours))
    for step in range(3):
        if step == 2:
            reference.reset_parameters()
            layer.reset_parameters()
        layer.load_state_dict(reference.state_dict())
        call, _ = make_call(name, options)
        torch.testing.assert_close(call(layer), call(reference))
        assert layer.fallback_reason is None


@pytest.mark.parametrize(("name", "nodes"), itertools.product(CHOICES, [0, 1]))
def test_a_graph_without_edges_in_float32(name, nodes):
    options = {key: values[0] for key, values in CHOICES[name][0].items()}
    reference = make_layer(theirs, name, options, "one").float()
    layer = ours.accelerate(copy.deepcopy(reference))
    x, edges = torch.randn(nodes, WIDTH), torch.empty(2, 0, dtype=torch.long)
    arguments = {
        "GCN2Conv": (x, x, edges),
        "GINEConv": (x, edges, x[:0]),
        "RGCNConv": (x, edges, edges[0]),
    }.get(name, (x, edges))
    out = layer(*arguments)
    assert (layer.fallback_reason, len(out)) == (None, nodes)
    if nodes:
        torch.testing.assert_close(out, reference(*arguments))


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv", "TransformerConv", "APPNP"])
def test_dropout_is_unbiased_follows_the_seed_and_stops_in_evaluation(name):
    torch.manual_seed(0)
    arguments = (1, 0.1) if name == "APPNP" else (WIDTH, 4)
    layer = getattr(ours, name)(*arguments, dropout=0.4)
    x, edges = torch.randn(SRC, WIDTH), multigraph(SRC, SRC)

    def run(seed):
        torch.manual_seed(seed)
        return layer(x, edges)

    draws = torch.stack([run(seed) for seed in range(400)])
    assert torch.equal(run(0), draws[0])
    assert not torch.equal(draws[0], draws[1])
    layer.eval()
    assert torch.equal(run(0), run(1))
    assert ((draws.mean(0) - run(0)).abs() <= 5 * draws.std(0) / 20 + 1e-5).all()
    assert layer.fallback_reason is None
