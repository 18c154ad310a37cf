import shutil
import statistics

import pytest

pytestmark = pytest.mark.quality


@pytest.mark.parametrize(
    ("model", "name", "at_least"),
    [
        ("gcn", "cora", 0.81),
        ("gcn", "citeseer", 0.70),
        ("gat", "cora", 0.82),
        ("gat", "citeseer", 0.71),
    ],
)
def test_the_defaults_reach_published_accuracy(cli, public_data, model, name, at_least):
    path = public_data / "nodes" / f"{name}.npz"
    reports = [cli.json("train", path, "--model", model, "--seed", seed) for seed in range(10)]
    assert statistics.mean(report["test_accuracy"] for report in reports) >= at_least


def test_bf16_is_as_accurate_as_float32(cli, public_data):
    def accuracy(precision):
        run = ["train", public_data / "nodes" / "cora.npz", "--precision", precision]
        return statistics.mean(cli.json(*run, "--seed", seed)["test_accuracy"] for seed in range(3))

    assert accuracy("bf16") == pytest.approx(accuracy("fp32"), abs=0.005)


def test_neither_the_threads_nor_the_name_of_the_file_matter(cli, public_data, tmp_path):
    cora = public_data / "nodes" / "cora.npz"
    renamed = shutil.copy(cora, tmp_path / "tolokers.npz")
    reports = [
        cli.json("train", path, "--threads", threads)
        for path, threads in ((cora, 1), (cora, 2), (renamed, 7))
    ]
    assert len({(r["loss"], r["test_accuracy"], str(r["settings"])) for r in reports}) == 1


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "features", "splits"),
    [
        ("cora", 2708, 10_556, 1433, 1),
        ("citeseer", 3327, 9104, 3703, 1),
        ("amazon_photo", 7650, 238_163, 745, 0),
        ("coauthor_physics", 34_493, 495_924, 8415, 0),
        ("texas", 183, 558, 1703, 10),
        ("wisconsin", 251, 900, 1703, 10),
        ("actor", 7600, 53_318, 932, 10),
        ("minesweeper", 10_000, 78_804, 7, 10),
        ("tolokers", 11_758, 1_038_000, 10, 10),
    ],
)
def test_every_layout_is_read_and_trains(cli, public_data, name, nodes, edges, features, splits):
    path = public_data / "nodes" / f"{name}.npz"
    info = cli.json("info", path)
    found = [info[f"num_{key}"] for key in ("nodes", "edges", "features", "stored_splits")]
    assert found == [nodes, edges, features, splits]
    assert info["symmetric"]
    assert info["sparse_features"] == (features > 100)
    first, later = (cli.json("train", path, "--model", "sage", "--epochs", n) for n in (1, 10))
    assert later["loss"] < first["loss"]
