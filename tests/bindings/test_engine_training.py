import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nearhop as nh

RNG = np.random.default_rng(0)
Y = np.arange(120) % 3
SRC = RNG.integers(0, 120, 600)
G = nh.Graph.from_edges(SRC, (SRC + 3 * RNG.integers(1, 40, 600)) % 120, 120)
X = np.eye(3)[Y] + RNG.normal(size=(120, 3)) * 0.7
DATA = nh.Dataset(G, X, Y)


def collection(**options):
    """Paths of three nodes, whose class is the middle one's category."""
    firsts = np.arange(0, 120, 3)
    graph = nh.Graph.from_edges(np.r_[firsts, firsts + 1], np.r_[firsts + 1, firsts + 2])
    x = np.full((40, 3), 2)
    x[:, 1] = np.arange(40) % 2
    return nh.GraphCollection(graph, np.arange(0, 121, 3), x.reshape(-1, 1), x[:, 1], **options)


def losses(result):
    return [epoch.loss for epoch in result.history]


def test_train_is_the_command(cli, tmp_path):
    nh.write_dataset(DATA, tmp_path / "data.npz")
    flags = ["--model", "sage", "--epochs", 20, "--lr", 0.05, "--seed", 3]
    report = cli.json("train", tmp_path / "data.npz", *flags, "-o", tmp_path / "theirs")
    seen = []
    model, result = nh.train(DATA, model="sage", epochs=20, lr=0.05, seed=3, on_epoch=seen.append)
    assert (losses(result), seen) == (report["history"]["loss"], result.history)
    assert result.test["accuracy"] == report["test_accuracy"] > 0.9
    assert result.settings.items() <= report["settings"].items()
    assert type(model) is nh.GraphSAGE
    assert_array_equal(model(G.sorted(), X), nh.load_model(tmp_path / "theirs")(G, X))
    assert pickle.loads(pickle.dumps(result)) == result


class Invented(nh.Module):
    def __init__(self):
        self.mix = nh.Parameter(nh.glorot((6, 8)))
        self.out = nh.Linear(8, 3)

    def forward(self, g, x):
        h = nh.propagate(
            g, lambda x_j, x_i, _: nh.concat([x_j, x_i]) @ self.mix, x, x, None, "mean"
        )
        return self.out(nh.dropout(nh.relu(h), 0.1, self.training))


@pytest.mark.parametrize("executor", [None, "plan"])
def test_a_layer_invented_in_python_trains(executor):
    nh.manual_seed(0)
    model = Invented()
    result = nh.train(model, nh.Adam(model.parameters(), 0.05), DATA, epochs=25, executor=executor)
    assert (result.test["accuracy"] > 0.9, result.is_planned, model.training) == (
        True,
        False,
        False,
    )
    assert nh.accuracy(model(G, DATA.x), DATA.y, DATA.test) == result.test["accuracy"]
    assert ("propagate" in result.explanation) == (executor == "plan")


class TwoLayers(nh.Module):
    def __init__(self):
        self.convs = [nh.GCNConv(3, 8), nh.GCNConv(8, 3)]

    def forward(self, g, x):
        return self.convs[1](g, self.convs[0](g, x, activation="relu", dropout=0.5))


def test_a_model_in_python_trains_as_the_built_in_one_does():
    state = nh.GCN(3, 8, 2, 3).state_dict()
    runs = []
    for model, executor in [
        (nh.GCN(3, 8, 2, 3, dropout=0.5), None),
        (TwoLayers(), None),
        (TwoLayers(), "plan"),
    ]:
        model.load_state_dict(state)
        nh.manual_seed(0)
        options = {"epochs": 6, "clip": 0.1, "schedule": lambda e: nh.cosine_schedule(e, 6)}
        runs.append(
            nh.train(model, nh.Adam(model.parameters()), DATA, executor=executor, **options)
        )
    assert losses(runs[0]) == losses(runs[1]) == losses(runs[2])
    assert [run.is_planned for run in runs] == [True, False, True]


def test_a_run_that_its_callback_stops_resumes_exactly(tmp_path):
    def run(**options):
        nh.manual_seed(0)
        model = TwoLayers()
        return nh.train(model, nh.Adam(model.parameters()), DATA, epochs=6, **options)

    def stop(report):
        if report.epoch == 3:
            raise KeyError

    with pytest.raises(KeyError):
        run(on_epoch=stop, checkpoint=tmp_path / "run", checkpoint_every=0)
    resumed = run(checkpoint=tmp_path / "run")
    assert (resumed.epochs_resumed, losses(resumed)) == (3, losses(run()))


def test_a_forward_pass_or_a_callback_may_wait_for_another_thread():
    def elsewhere(*_):
        pool.submit(lambda: nh.Parameter([1.0]).sum().backward()).result(timeout=10)

    class Waiting(TwoLayers):
        def forward(self, g, x):
            elsewhere()
            return super().forward(g, x)

    with ThreadPoolExecutor(1) as pool:
        assert fit(Waiting(), epochs=2, on_epoch=elsewhere).epochs_run == 2


def test_mini_batches_links_and_whole_graphs():
    nh.manual_seed(0)
    model = nh.GraphSAGE(3, 8, 2, 3)
    optimizer = nh.Adam(model.parameters(), 0.05)
    result = nh.train(model, optimizer, DATA, epochs=8, batch_size=32, fanouts=[3, 3])
    assert result.test["accuracy"] > 0.9

    model, _ = nh.train(DATA, task="links", epochs=3)
    z = model(G, X)
    assert_allclose(model.score(z, [0], [1]), [z[0] @ z[1]], 1e-5)

    class Pooled(nh.Module):
        def __init__(self):
            self.table = nh.Embedding(3, 2)

        def forward(self, g, x, offsets):
            return nh.global_add_pool(self.table(x[:, 0]), offsets)

    graphs, model = collection(), Pooled()
    result = nh.train(model, nh.Adam(model.parameters(), 0.3), graphs, epochs=20, batch_size=8)
    batch = nh.batch_graphs(graphs, [1, 2])
    assert result.test["accuracy"] == 1
    assert (
        model(batch.graph, batch.x, batch.offsets).argmax(1).tolist() == batch.y.tolist() == [1, 0]
    )
    assert nh.train(graphs, epochs=2).model.architecture["node_categories"] == [3]


def test_a_dataset_takes_numbers_masks_and_sparse_features():
    x = scipy.sparse.random(120, 30, 0.05, "csc", random_state=0)
    masks = np.arange(120)[:, None] // 10 == [0, 1]
    data = nh.Dataset(G, x, Y, train=masks, test=[119, 118], split=1, edge_type=SRC % 2)
    assert np.flatnonzero(data.train).tolist() == list(range(10, 20))
    assert (np.flatnonzero(data.test).tolist(), data.val.numpy().any()) == ([118, 119], False)
    assert (type(data.x), data.num_splits, data.num_edge_types) == (nh.Features, 2, 2)
    assert_allclose(data.x, x.toarray(), 1e-6)
    assert_array_equal(data.graph.edges(), G.edges())
    assert repr(data.replace(y=X)) == (
        "Dataset(num_nodes=120, num_edges=600, num_features=30, num_outputs=3, "
        "target='regression', split=10/0/2)"
    )
    with pytest.raises(AttributeError, match=r"data\.replace\(x=\.\.\.\)"):
        data.x = X


@pytest.fixture
def from_files(tmp_path):
    (tmp_path / "train.txt").write_text("".join(f"{i}\tr\t{(i + 1) % 9}\n" for i in range(9)))
    scipy.sparse.save_npz(tmp_path / "a_train.npz", scipy.sparse.eye(6, 9, format="csr"))
    (tmp_path / "a_test.txt").write_text("0 1\n")
    return [nh.read_data(tmp_path), nh.read_data(tmp_path / "a_train.npz")]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_of_data_train_alike(duplicate, from_files):
    sparse = DATA.replace(x=np.eye(120), edge_attr=SRC)
    for data in (DATA, sparse, collection(), *from_files):
        twin = duplicate(data)
        assert repr(twin) == repr(data)
        assert losses(nh.train(twin, epochs=2).result) == losses(nh.train(data, epochs=2).result)


def test_editing_a_collections_offsets_cannot_reach_the_engine():
    graphs = collection()
    graphs.offsets.copy_from(np.full(41, 10**9))
    assert nh.batch_graphs(graphs, [39]).offsets.tolist() == [0, 3]


def fit(model, data=DATA, **options):
    return nh.train(model, nh.Adam(model.parameters()), data, **options)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: nh.Dataset(G, X[1:], Y), ValueError, "119 in the features, but 120"),
        (lambda: nh.Dataset(G, X[1:]), ValueError, "graph: expected 119 sources"),
        (lambda: nh.Dataset(G, X * np.nan, Y), ValueError, "x: row 0 holds nan"),
        (lambda: nh.Dataset(G, X, Y, train=[0], val=[0]), ValueError, "node 0 is in both"),
        (lambda: nh.Dataset(G, X, Y, train=[120]), ValueError, r"train\[0\] is 120"),
        (lambda: nh.Dataset(G, X, Y, edge_attr=X), ValueError, "each of 600 edges"),
        (lambda: nh.Dataset(G, X, train=[0]), ValueError, "a split needs y"),
        (lambda: nh.GraphCollection(G, [0, 60, 120]), ValueError, "enters graph 0 from another"),
        (lambda: nh.GraphCollection(G, [0, 130, 120]), ValueError, "entry 2 is 120"),
        (lambda: nh.GraphCollection(G, [0, 120], X, Y), ValueError, "each of 1 graphs"),
        (lambda: collection(train=[1], test=[1]), ValueError, "graph 1 is in both"),
        (lambda: nh.batch_graphs(collection(), [40]), ValueError, "40"),
        (lambda: nh.read_dataset("absent.npz"), OSError, "absent.npz"),
        (lambda: nh.train(DATA, hiden=3), TypeError, "no setting 'hiden'"),
        (lambda: nh.train(DATA, layers=2**32 + 1), ValueError, "layers must be from 1"),
        (lambda: nh.train(DATA, dropout="half"), TypeError, "dropout must be of type float"),
        (lambda: nh.train(DATA, heads=2), ValueError, "does not apply to gcn"),
        (lambda: nh.train(TwoLayers(), DATA), TypeError, r"\(model, optimizer, data\)"),
        (lambda: fit(TwoLayers(), lr=1), TypeError, "no option 'lr'"),
        (lambda: fit(TwoLayers(), collection()), TypeError, "named offsets"),
        (lambda: fit(nh.GCN(3, 8, 2, 2)), ValueError, "2"),
        (lambda: fit(TwoLayers(), batch_size=8, fanouts=[2, 2]), ValueError, "whole graph"),
        (lambda: nh.train(TwoLayers(), nh.Adam(Invented().parameters()), DATA), ValueError, "none"),
    ],
)
def test_mistakes_are_named(function, error, message):
    with pytest.raises(error, match=message):
        function()
