"""train and predict on several ranks, against the same command as one process."""

import csv
import json
import os
import signal
import sys

import numpy as np
import pytest
import scipy.sparse
from embed_support import MEASURE
from ranks_support import shards_of, wait_until, write_partition
from training_data import NODES, node_arrays, write_all

UNEVEN = "--partition uneven.txt"
STORE = "links.nhg --features features.csv"
# Adam makes a full step of a gradient that is only rounding, as that of a bias before a batch norm.
SGD = "--optimizer sgd"


@pytest.fixture(scope="module")
def folder(mpirun, tmp_path_factory):
    return write_all(tmp_path_factory.mktemp("training"), mpirun.alone)


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def weights(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    task = json.loads(header.pop("__metadata__")["nearhop.task"])
    types = {"F32": "f4", "F64": "f8", "I64": "i8"}
    arrays = {
        name: np.frombuffer(data[end:][slice(*entry["data_offsets"])], types[entry["dtype"]])
        for name, entry in header.items()
    }
    return arrays, task


def assert_same_run(found, expected):
    assert len(set(found.get("weights_by_rank", [None]))) == 1
    for key in ("settings", "best_epoch", "epochs_run", "num_parameters"):
        assert found[key] == expected[key]
    scores = {k: v for k, v in expected.items() if k.startswith(("train_", "val_", "test_"))}
    for key, values in (scores | expected["history"]).items():
        own = (found | found["history"])[key]
        # A null becomes NaN.
        np.testing.assert_allclose(np.array(own, float), np.array(values, float), 2e-4, err_msg=key)


def assert_same_model(found, expected):
    (arrays, task), (expected_arrays, expected_task) = weights(found), weights(expected)
    assert arrays.keys() == expected_arrays.keys()
    for name, values in expected_arrays.items():
        np.testing.assert_allclose(arrays[name], values, rtol=1e-3, atol=2e-4, err_msg=name)
    for key in ("target_mean", "target_std"):
        assert task.pop(key, []) == pytest.approx(expected_task.pop(key, []), rel=1e-12)
    assert task == expected_task


FULL_BATCHES = [
    (1, "dense.npz --model gcn"),
    (2, "dense.npz --model sage --layers 3 --clip 0.1"),
    (3, "words.npz --model gat"),
    (4, f"words.npz --model gcn {UNEVEN}"),
    (4, f"dense.npz --model gin --train-eps {SGD} {UNEVEN}"),
    (4, f"edges.npz --model gat --executor eager {UNEVEN}"),
    (2, f"edges.npz --model gine --norm layer {SGD}"),
    (3, "csr.npz --model appnp --steps 3"),
    (2, "fortran.npz --model gatv2 --jk max --folds 3 --metric auc"),
    (4, f"values.npz --model sgc {UNEVEN}"),
    (3, "labels.npz --model gcnii --layers 3"),
    (2, "weighted.npz --model graphconv --aggr max --activation elu"),
    (3, f"{STORE} --labels labels.csv --model sage"),
]
# There are 76 nodes and 17 graphs to train on, so the last batch leaves some ranks with nothing.
SHARED_BATCHES = [
    (3, "words.npz --model gat --batch-size 25 --fanouts 3,2"),
    (2, "values.npz --model gcn --batch-size 25"),
    (2, "edges.npz --model rgcn --batch-size 25"),
    (3, f"graphs.npz --batch-size 8 --layers 2 --dropout 0.3 --readout-dropout 0.3 {SGD}"),
    (2, f"graphs.npz --model gat --batch-size 0 --attention-dropout 0.3 {SGD}"),
    (3, "dense.npz --task links --batch-size 400 --fanouts 3,2 --negatives 2 --dropout 0.3"),
    (2, "links.csv"),
    (2, "shop_train.npz --batch-size 64"),
    (3, "triples --batch-size 37 --negatives 2"),
]


@pytest.mark.parametrize(("size", "line"), FULL_BATCHES + SHARED_BATCHES)
def test_ranks_train_as_one_process_does(mpirun, tmp_path, size, line):
    arguments = ["train", *line.split(), "--epochs", 5, "--threads", 1]
    expected = mpirun.alone.json(*arguments, "-o", tmp_path / "one")
    found = mpirun.json(size, *arguments, "-o", tmp_path / "ranks")
    assert (found["ranks"], found["planned"]) == (size, expected["planned"])
    assert_same_run(found, expected)
    assert_same_model(tmp_path / "ranks", tmp_path / "one")


@pytest.mark.parametrize("is_sparse", [False, True])
def test_features_pass_in_blocks_and_no_rank_holds_all(mpirun, tmp_path, is_sparse):
    rng = np.random.default_rng(0)
    arrays = node_arrays()
    width = 20_000 if is_sparse else 200_000
    x = rng.random((NODES, width), np.float32)
    if is_sparse:  # fewer, but still more than one block of them
        x = scipy.sparse.csr_array(np.where(x < 0.5, x, 0))
        arrays |= {
            f"attr_{name}": getattr(x, name) for name in ("data", "indices", "indptr", "shape")
        }
    else:
        arrays["x"] = x
    np.savez(tmp_path / "wide.npz", **arrays)
    arguments = ["train", tmp_path / "wide.npz", "--hidden", 1, "--scaling", "none", "--epochs", 1]
    parts = write_partition(tmp_path / "parts", np.arange(NODES) % 4)
    measured = ["-S", "-c", MEASURE, mpirun.alone.path, *arguments, "--partition", parts, "--json"]
    lines = mpirun.run(4, *measured, program=sys.executable).stdout.splitlines()
    report, *peaks = sorted(lines, key=str.isdigit)
    assert_same_run(json.loads(report), mpirun.alone.json(*arguments))
    assert len(peaks) == 4
    assert is_sparse or max(map(int, peaks)) < x.nbytes
    (tmp_path / "wide.npz").unlink()


def test_ranks_describe_the_whole_data_and_stop_together(mpirun, tmp_path):
    arguments = ["train", "dense.npz", "--patience", 2, "--lr", 0.2, "--json", "--report"]
    one = mpirun.alone.run(*arguments, tmp_path / "one.html")
    ranks = mpirun.run(3, *arguments, tmp_path / "ranks.html")
    assert ranks.stderr.splitlines()[:2] == one.stderr.splitlines()[:2]
    assert_same_run(json.loads(ranks.stdout), json.loads(one.stdout))
    assert json.loads(ranks.stdout)["epochs_run"] < 50

    def confusion(name):
        return (tmp_path / name).read_text().split("Confusion matrix")[1].split("Scores")[0]

    assert confusion("ranks.html") == confusion("one.html")


def test_a_killed_rank_ends_the_job_and_other_ranks_resume_it(mpirun, tmp_path):
    model, checkpoint = tmp_path / "model", tmp_path / "checkpoint"
    plain = ["train", "words.npz", "--epochs", 400, "--patience", 0, "--lr", 0.001, *SGD.split()]
    saving = [*plain, "--checkpoint", checkpoint, "-o", model]
    job = mpirun.start(2, *saving, "--checkpoint-every", 0)
    victim = job.pids()[1]
    wait_until(checkpoint.exists, "a checkpoint")
    os.kill(victim, signal.SIGKILL)
    result = job.finish(timeout=30)
    assert result.returncode != 0
    assert "rank 1" in result.stderr
    assert not model.exists()

    resumed = mpirun.json(3, *saving)
    assert 0 < resumed["epochs_resumed"] < 400
    assert_same_run(resumed, mpirun.alone.json(*plain, "-o", tmp_path / "one"))
    assert_same_model(model, tmp_path / "one")
    # One process knows the data that was divided, and knows it from other data.
    assert mpirun.alone.json(*saving)["epochs_resumed"] == 400
    np.savez(tmp_path / "other.npz", **dict(np.load("words.npz")) | {"y": np.arange(NODES) % 3})
    assert "fingerprint" in mpirun.alone.error("train", tmp_path / "other.npz", *saving[2:])


def test_a_fault_that_one_rank_sees_ends_all_with_its_message(mpirun, tmp_path):
    arrays = node_arrays()
    arrays["x"][140, 2] = np.inf
    np.savez(tmp_path / "bad.npz", **arrays)
    arguments = ["train", tmp_path / "bad.npz", "-o", tmp_path / "model"]
    message = mpirun.alone.error(*arguments).removeprefix("nearhop: error: ")
    assert "row 140" in message
    assert message in mpirun.error(3, *arguments)
    assert not (tmp_path / "model").exists()


def test_ranks_that_find_different_files_under_one_name_refuse(mpirun, tmp_path):
    for rank in range(2):
        (tmp_path / str(rank)).mkdir()
        arrays = node_arrays()
        arrays["x"][0, 2] = rank
        np.savez(tmp_path / str(rank) / "data.npz", **arrays)
    in_own_folder = ["-c", 'cd "$OMPI_COMM_WORLD_RANK" && exec "$@"', "sh", mpirun.alone.path]
    arguments = ["train", "data.npz", "--batch-size", 16]
    line = mpirun.error(2, *in_own_folder, *arguments, program="sh", cwd=tmp_path)
    assert "data.npz: rank 1 found other contents" in line


def test_a_model_that_needs_the_whole_graph_is_refused_by_name(mpirun):
    assert "h2gcn: it cannot run on" in mpirun.error(2, "train", "dense.npz", "--model", "h2gcn")


@pytest.mark.parametrize(
    ("size", "data", "training", "flags"),
    [
        (4, "dense.npz", "--model gat", f"{UNEVEN} --memory-limit 4M"),
        (4, "dense.npz", "--model sage", f"{UNEVEN} --int8-features"),
        (3, "words.npz", "", "--int8-features"),
        (2, "links.csv --features all_features.csv", "--labels labels.csv", ""),
        (3, "graphs.npz", "", ""),
        (2, "links.csv", "", "--pairs links.csv"),
    ],
)
def test_the_shards_of_predict_hold_the_rows_of_one_process(
    mpirun, tmp_path, size, data, training, flags
):
    model, output = tmp_path / "model", tmp_path / "out.npz"
    mpirun.alone.json("train", *data.split(), *training.split(), "--epochs", 2, "-o", model)
    arguments = ["predict", model, *data.split(), *flags.split(), "-o", output]
    found = mpirun.json(size, *arguments)
    assert not output.exists()
    shards = [dict(np.load(path)) for path in shards_of(output)]
    assert len(shards) == size - (UNEVEN in flags)

    report = mpirun.alone.json(*arguments)
    assert found | {"path": str(output)} == report
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out.npz"]
    expected = np.load(output)
    joined = {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]}
    order = np.argsort(joined["node"]) if "node" in joined else slice(None)
    assert joined.keys() == expected.keys()
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(joined[name][order], values, rtol=1e-4, atol=1e-6)
        else:
            np.testing.assert_array_equal(joined[name][order], values)


def test_csv_shards_name_their_nodes_and_outlast_a_run_that_fails(mpirun, tmp_path):
    model, output = tmp_path / "model", tmp_path / "out.csv"
    mpirun.alone.json("train", *STORE.split(), "--labels", "labels.csv", "--epochs", 9, "-o", model)
    mpirun.alone.json("predict", model, *STORE.split(), "-o", tmp_path / "one.csv")
    mpirun.json(3, "predict", model, *STORE.split(), "-o", output)
    assert "6 columns" in mpirun.error(2, "predict", model, "words.npz", "-o", output)

    def classes(*paths):
        rows = (row for path in paths for row in csv.DictReader(path.read_text().splitlines()))
        return sorted((row["node"], row["prediction"]) for row in rows)

    assert classes(*shards_of(output)) == classes(tmp_path / "one.csv")


def test_a_job_does_not_remove_its_own_input_with_the_older_shards(mpirun, tmp_path):
    model, output = tmp_path / "model", tmp_path / "out.csv"
    mpirun.alone.json("train", "links.csv", "--epochs", 1, "-o", model)
    predict = ["predict", model, "links.csv", "-o", output, "--pairs"]
    mpirun.json(2, *predict, "links.csv")
    shard = shards_of(output)[0]
    for arguments in ([*predict, shard], ["embed", shard.parent, "-o", output]):
        assert "remove its older shards" in mpirun.alone.error(*arguments)
    assert shard.exists()


def test_the_manifest_of_a_prediction_is_not_taken_for_that_of_embed(mpirun, tmp_path):
    model, output = tmp_path / "model", tmp_path / "out.csv"
    mpirun.alone.json("train", "links.csv", "--epochs", 1, "-o", model)
    mpirun.json(2, "predict", model, "links.csv", "-o", output)
    assert "shards of 'embed'" in mpirun.alone.error("convert", output, "-o", tmp_path / "all.csv")
    assert "name them with --edges" in mpirun.alone.error(
        "evaluate", output, "--held-out", "links.csv"
    )
