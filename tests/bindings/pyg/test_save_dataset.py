import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearhop as nh

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric.data")
pyg = pytest.importorskip("nearhop.pyg")
Data = geometric.Data

EDGES = torch.tensor([[2, 0, 0, 1, 3], [1, 1, 1, 1, 0]])
X = torch.arange(12.0).view(6, 2)
Y = torch.tensor([0, 1, 2, 0, 1, -1])


@pytest.fixture
def saved(tmp_path):
    def save(data, reading=None, **options):
        pyg.save_dataset(data, tmp_path / "data.npz", **options)
        return nh.read_data(tmp_path / "data.npz", **reading or {})

    return save


def sets_of(data):
    return [np.flatnonzero(mask).tolist() for mask in (data.train, data.val, data.test)]


def test_edges_keep_their_direction_order_and_values(saved):
    values = {"edge_weight": torch.rand(5), "edge_attr": torch.rand(5, 2), "edge_type": Y[:5]}
    data = saved(Data(X.half().requires_grad_(), EDGES, y=Y, **values))
    assert_array_equal(data.graph.edges(), EDGES)
    found = (data.x, data.y, data.graph.weight(), data.edge_attr, data.edge_type)
    for ours, theirs in zip(found, (X, Y, *values.values()), strict=True):
        assert_array_equal(ours, theirs)
    assert saved(Data(edge_index=EDGES, num_nodes=9)).num_nodes == 9


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_sparse_features_and_adjacency(saved, layout):
    dense = torch.rand(6, 6) * (torch.rand(6, 6) < 0.4)
    data = saved(Data(X.to_sparse(layout=layout), adj_t=dense.to_sparse(layout=layout)))
    assert type(data.x) is nh.Features
    assert_array_equal(data.x, X)
    assert_array_equal(data.graph.to_scipy().toarray(), dense)


def test_each_form_of_a_split(saved):
    sets = [[0, 1], [2], [3, 4]]
    numbers = [torch.tensor(part) for part in sets]
    masks = [torch.isin(torch.arange(6), part) for part in numbers]
    base = {"x": X, "edge_index": EDGES, "y": Y}
    for names, parts in [
        (("train_mask", "val_mask", "test_mask"), masks),
        (("train_mask", "val_mask", "test_mask"), [mask.byte() for mask in masks]),
        (("train_idx", "valid_idx", "test_idx"), numbers),
    ]:
        assert sets_of(saved(Data(**base, **dict(zip(names, parts, strict=True))))) == sets
    split = dict(zip(("train", "valid", "test"), numbers, strict=True))
    assert sets_of(saved([Data(**base, train_mask=masks[2])], split=split)) == sets
    several = {"train_mask": torch.stack(masks[:2], 1), "test_mask": masks[2]}
    assert sets_of(saved(Data(**base, **several), {"split": 1})) == [[2], [], [3, 4]]
    listed = {"train_idx": numbers[0], "train_y": Y[1:3], "test_idx": numbers[1], "test_y": Y[:1]}
    assert saved(Data(X, EDGES, **listed)).y.tolist() == [1, 2, 0, -1, -1, -1]


@pytest.mark.parametrize(
    ("y", "target", "kind", "width"),
    [
        (Y[:, None], None, "classes", 3),
        (X % 3 > 0, None, "multilabel", 2),
        (X / 5, None, "regression", 2),
        (Y, "regression", "regression", 1),
        (torch.eye(6), "classes", "classes", 6),
        (torch.eye(6), "multilabel", "multilabel", 6),
    ],
)
def test_the_file_knows_its_kind_of_targets(saved, y, target, kind, width):
    data = saved(Data(X, EDGES, y=y), target=target)
    assert (data.target, data.num_outputs) == (kind, width)


def test_many_graphs_become_a_collection_that_the_command_trains_on(saved, cli, tmp_path):
    def graph(i):
        count = 4 + i % 3
        x, y = torch.full((count, 1), i % 2), torch.tensor([i % 2])
        return Data(x, EDGES, edge_attr=EDGES[0], y=y)

    graphs = [graph(i) for i in range(20)]
    dataset = geometric.InMemoryDataset()
    dataset._data, dataset.slices = dataset.collate(graphs)
    data = saved(dataset, split={"train": range(14), "val": [14, 15], "test": range(16, 20)})
    assert (data.num_graphs, data.node_categories, data.edge_categories) == (20, [2], [4])
    one = nh.batch_graphs(data, [5])
    assert (one.x.tolist(), one.y.tolist(), sets_of(data)[1]) == ([[1]] * 6, [1], [14, 15])
    assert_array_equal(one.graph.edges()[0], one.edge_attr[:, 0])
    report = cli.json("train", tmp_path / "data.npz", "--epochs", 30, "-o", tmp_path / "model")
    assert report["test_accuracy"] == 1
    cli.json("predict", tmp_path / "model", tmp_path / "data.npz", "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["prediction"].tolist() == [0, 1] * 10
    assert cli.json("info", tmp_path / "data.npz")["num_edges"] == 100
    assert saved([Data(X, EDGES, y=Y)] * 2).y.tolist() == Y.tolist() * 2


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (geometric.HeteroData(), TypeError, "to_homogeneous"),
        ([], ValueError, "no graphs"),
        (Data(X), ValueError, "neither edge_index nor adj_t"),
        (Data(X[:3], EDGES), ValueError, "edge_index.*3"),
        (Data(X / 0, EDGES), ValueError, "x: row 0"),
        (Data(X, EDGES, y=torch.eye(6)), ValueError, "target"),
        (Data(X, EDGES, y=Y, train_idx=Y[:2], test_idx=Y[:1]), ValueError, "node 0 is in both"),
    ],
)
def test_what_the_command_would_refuse_is_not_written(data, error, message, tmp_path):
    with pytest.raises(error, match=f"^save_dataset: .*{message}"):
        pyg.save_dataset(data, tmp_path / "data.npz")
    assert not list(tmp_path.iterdir())
