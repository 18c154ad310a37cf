"""Each task from a file to a model, and from the model to predictions."""

import csv
import random
import shlex
import signal
import subprocess
import time

import numpy as np
import pytest
import scipy.sparse

ENTITIES = ["=1+1", "@me", 'say "x", y', "007", *(f"e{i}" for i in range(8))]


def write_graphs(folder):
    """Paths (label -1) and rings (label 1), in TU's format."""
    folder.mkdir()
    edges, graph_of = [], []
    for number in range(60):
        first, size = len(graph_of) + 1, 4 + number // 2 % 5
        edges += [(first + i, first + (i + 1) % size) for i in range(size - 1 + number % 2)]
        graph_of += [number + 1] * size
    tables = {
        "A": edges + [(b, a) for a, b in edges],
        "graph_indicator": graph_of,
        "graph_labels": [-1, 1] * 30,
        "node_labels": [0] * len(graph_of),
    }
    for name, rows in tables.items():
        np.savetxt(folder / f"G_{name}.txt", rows, fmt="%d", delimiter=", ")
    np.savetxt(folder / "G_node_attributes.txt", np.ones((len(graph_of), 2)), delimiter=", ")


def write_triples(folder):
    folder.mkdir()
    numbered = list(enumerate(ENTITIES))
    facts = [f"{a}\tlikes\t{b}\n" for i, a in numbered for j, b in numbered if i % 3 == j % 3]
    del facts[0]
    parts = {"valid": facts[3::10], "test": facts[7::10]}
    parts["train"] = [fact for fact in facts if fact not in parts["valid"] + parts["test"]]
    for name, lines in parts.items():
        (folder / f"{name}.txt").write_text("".join(lines))


def write_interactions(folder):
    chosen = np.arange(30)[:, None] % 5 == np.arange(100) % 5
    held_out = chosen & (np.random.default_rng(0).random(chosen.shape) < 0.2)
    known = scipy.sparse.csr_array((chosen & ~held_out).astype(np.float32))
    matrix = scipy.sparse.bmat([[None, known], [known.T, None]], format="csr")
    scipy.sparse.save_npz(folder / "shop_train.npz", matrix)
    lines = (" ".join(map(str, [user, *row.nonzero()[0]])) for user, row in enumerate(held_out))
    (folder / "shop_test.txt").write_text("\n".join(lines))


@pytest.fixture(scope="module")
def data(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    cli.json("generate", "-o", folder / "g.npz", "--nodes", 400, "--features", 8, "--classes", 3)
    arrays = dict(np.load(folder / "g.npz"))
    np.savez(folder / "values.npz", **arrays | {"y": 100.5 + 10 * arrays["y"]})
    np.savez(folder / "labels.npz", **arrays | {"y": arrays["y"][:, None] > np.arange(2)})
    np.savez(folder / "narrow.npz", **arrays | {"x": arrays["x"][:, :5]})
    write_graphs(folder / "graphs")
    write_triples(folder / "triples")
    write_interactions(folder)
    return folder


@pytest.fixture
def trained(cli, data, tmp_path):
    def train(name, flags=""):
        model = tmp_path / "model.safetensors"
        report = cli.json("train", data / name, "--hidden", 16, *flags.split(), "-o", model)
        return model, report

    return train


@pytest.fixture
def predicted(cli, data, tmp_path):
    def predict(model, name, *flags, suffix="npz"):
        path = tmp_path / f"out.{suffix}"
        cli.json("predict", model, data / name, "-o", path, *flags)
        if suffix == "npz":
            return dict(np.load(path))
        return list(csv.DictReader(path.read_text().splitlines()))

    return predict


MODELS = "gcn sage gat gatv2 gin graphconv mlp sgc appnp gcnii h2gcn"


@pytest.mark.parametrize("model", MODELS.split())
def test_a_saved_model_predicts_what_training_reported(cli, data, tmp_path, predicted, model):
    path = tmp_path / "model"
    report = cli.json("train", data / "g.npz", "--model", model, "--epochs", 10, "-o", path)
    assert report["planned"]
    arrays, out = np.load(data / "g.npz"), predicted(path, "g.npz")
    assert (out["prediction"] == arrays["y"])[arrays["test_mask"]].mean() == report["test_accuracy"]
    chance = out["probability"][np.arange(400), arrays["y"]][arrays["test_mask"]]
    assert -np.log(chance).mean() == pytest.approx(report["test_loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("g.npz", "--model gat --residual --layers 3 --norm layer"),
        ("g.npz", "--model sage --batch-size 64"),
        ("g.npz", "--task links"),
        ("g.npz", "--task links --batch-size 512 --fanouts 3,3"),
        ("values.npz", ""),
        ("labels.npz", "--clip 1"),
        ("graphs", "--model sage --norm none"),
        ("triples", ""),
        ("shop_train.npz", ""),
    ],
)
def test_bf16_follows_float32_on_every_task(trained, name, flags):
    exact = trained(name, f"{flags} --epochs 3")[1]
    model, report = trained(name, f"{flags} --epochs 3 --precision bf16")
    assert (exact["settings"]["precision"], report["settings"]["precision"]) == ("fp32", "bf16")
    assert report["planned"] == exact["planned"]
    assert report["loss"] != exact["loss"]
    assert report["loss"] == pytest.approx(exact["loss"], rel=0.05)
    assert b'"F32"' in model.read_bytes()
    assert b'"BF16"' not in model.read_bytes()


def test_bf16_gives_one_model_whatever_runs_it_and_scores_it_in_float32(data, trained, predicted):
    files = set()
    for flags in ("--threads 1", "--threads 3 --executor eager"):
        model, report = trained("g.npz", f"--layers 3 --dropout 0.3 --precision bf16 {flags}")
        files.add(model.read_bytes())
    assert len(files) == 1
    arrays, out = np.load(data / "g.npz"), predicted(model, "g.npz")
    chance = out["probability"][np.arange(400), arrays["y"]][arrays["test_mask"]]
    assert -np.log(chance).mean() == pytest.approx(report["test_loss"], rel=1e-4)


def test_a_checkpoint_keeps_to_its_precision(cli, data, tmp_path):
    run = ["train", data / "g.npz", "--epochs", 2, "--checkpoint", tmp_path / "run"]
    cli.json(*run, "--precision", "bf16")
    assert "--precision is 'bf16' there and 'fp32' here" in cli.error(*run)


@pytest.mark.parametrize(
    "flags",
    ["--precision bf16", "--int8-features", "--int8-features --precision bf16 --memory-limit 200K"],
)
def test_prediction_in_lower_precision_stays_close(trained, predicted, flags):
    model, _ = trained("g.npz", "--model sage --epochs 20")
    exact = predicted(model, "g.npz")["probability"]
    found = predicted(model, "g.npz", *flags.split())["probability"]
    assert found.dtype == np.float32
    assert 0 < abs(found - exact).max() < 0.05


def test_int8_is_refused_without_node_features_and_spares_sparse_ones(cli, data, trained, tmp_path):
    predict = ["predict", trained("graphs", "--epochs 1")[0], "-o", tmp_path / "out.npz"]
    assert "features of one graph" in cli.error(*predict, data / "graphs", "--int8-features")
    arrays = dict(np.load(data / "g.npz"))
    np.savez(data / "words.npz", **arrays | {"x": np.eye(40, dtype="f4")[np.arange(400) % 40]})
    for name, becomes_int8 in (("words.npz", False), ("g.npz", True)):
        trained(name, "--epochs 1")
        assert cli.json(*predict, data / name, "--int8-features")["int8_features"] == becomes_int8


def test_values_and_labels_are_predicted_in_the_terms_of_the_data(data, trained, predicted):
    model, report = trained("values.npz", "--epochs 30")
    arrays = np.load(data / "values.npz")
    errors = (predicted(model, "values.npz")["prediction"][:, 0] - arrays["y"])[arrays["test_mask"]]
    assert (report["metric"], report["test_accuracy"]) == ("rmse", None)
    assert report["test_mae"] == pytest.approx(abs(errors).mean(), rel=1e-4)
    out = predicted(trained("labels.npz", "--epochs 30")[0], "labels.npz")
    assert (out["prediction"] == (out["probability"] > 0.5)).all()
    assert (out["prediction"] == np.load(data / "labels.npz")["y"]).mean() > 0.8


def test_graphs_get_the_labels_of_their_files(trained, predicted):
    model, _ = trained("graphs", "--no-attributes --lr 0.02 --epochs 40")
    assert predicted(model, "graphs")["prediction"].tolist() == [-1, 1] * 30
    row = predicted(model, "graphs", suffix="csv")[0]
    assert list(row) == ["graph", "prediction", "probability_-1", "probability_1"]
    assert row["prediction"] == "-1"


def test_folds_can_leave_out_the_test_set(trained):
    report = trained("graphs", "--folds 5 --split 4 --no-test --epochs 3")[1]
    assert report["test_accuracy"] is None
    assert max(report["history"]["val"]) == report["val_accuracy"]


@pytest.mark.parametrize(("name", "offset"), [("g.npz", 0), ("shop_train.npz", 30)])
def test_a_pair_scores_the_product_of_its_vectors(trained, predicted, tmp_path, name, offset):
    model, _ = trained(name, "--task links --epochs 3")
    z = predicted(model, name)["vector"]
    (tmp_path / "pairs.csv").write_text("3,7\n20 1\n")
    scores = predicted(model, name, "--pairs", tmp_path / "pairs.csv")["score"]
    assert scores == pytest.approx([z[3] @ z[offset + 7], z[20] @ z[offset + 1]], rel=1e-4)


def test_names_stay_text_in_a_spreadsheet(cli, data, trained, predicted, tmp_path):
    model, _ = trained("triples", "--epochs 100")
    names = {row["node"] for row in predicted(model, "triples", suffix="csv")}
    assert names == {"'=1+1", "'@me", *ENTITIES[2:]}
    pairs = tmp_path / "pairs.txt"
    pairs.write_text("head\trelation\ttail\n007\tlikes\te2\n007\tlikes\te3\n")
    true, false = predicted(model, "triples", "--pairs", pairs, suffix="csv")
    assert (true["head"], true["relation"], true["tail"]) == ("007", "likes", "e2")
    assert float(true["score"]) > float(false["score"])
    pairs.write_text("7\tlikes\te2\n")
    error = cli.error(
        "predict", model, data / "triples", "-o", tmp_path / "o.csv", "--pairs", pairs
    )
    assert 'line 1: the head "7" is not in the data' in error


@pytest.mark.parametrize("name", ["g.npz", "graphs", "triples"])
def test_a_memory_limit_changes_no_bit(cli, data, trained, predicted, tmp_path, name):
    model, _ = trained(name, "--epochs 2")
    limited = predicted(model, name, "--memory-limit", "1.5M", "--spill-folder", tmp_path)
    np.testing.assert_equal(limited, predicted(model, name))
    flags = ["-o", tmp_path / "o.npz", "--memory-limit"]
    assert "too little" in cli.error("predict", model, data / name, *flags, 10)
    assert "such as 4G" in cli.error("predict", model, data / name, *flags, "4X")


def test_predict_refuses_what_does_not_fit_and_spares_its_inputs(cli, data, trained, tmp_path):
    model, _ = trained("g.npz", "--epochs 1")
    graph, out = data / "g.npz", tmp_path / "out.csv"
    (tmp_path / "cut").write_bytes(model.read_bytes()[:-9])
    (tmp_path / "link.npz").symlink_to(graph)
    before = graph.read_bytes()
    for cause, arguments in {
        "cannot be used on": (model, data / "narrow.npz", "-o", out),
        "the data is a collection": (model, data / "graphs", "-o", out),
        "only a link model": (model, graph, "-o", out, "--pairs", graph),
        "cut: ": (tmp_path / "cut", graph, "-o", out),
        "g.npz: ": (graph, graph, "-o", out),
        ".npz or .csv": (model, graph, "-o", tmp_path / "out.txt"),
        "would overwrite": (model, graph, "-o", tmp_path / "link.npz"),
    }.items():
        assert cause in cli.error("predict", *arguments)
    assert not out.exists()
    assert graph.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("g.npz --model sgc --dropout 0.5", "--dropout does not apply to sgc"),
        ("g.npz --residual", "no hidden layer has an input of its own width"),
        ("g.npz --layers 1 --hidden 8", "--hidden does not apply"),
        ("g.npz --layers 1 --model gat --heads 2", "--heads does not apply"),
        ("g.npz --layers 1 --activation elu", "--activation does not apply"),
        ("g.npz --layers 1 --norm layer", "--norm does not apply"),
        ("g.npz --layers 1 --task links --dropout 0.1", "--dropout does not apply"),
        ("g.npz --alpha 0.1", "appnp or gcnii"),
        ("g.npz --pooling sum", "the task graphs"),
        ("g.npz --halve-every 9", "--schedule step"),
        ("g.npz --fanouts 5,5", "--batch-size"),
        ("g.npz --batch-size 9 --fanouts 5,,5", "such as 15,10"),
        ("g.npz --batch-size 9 --model h2gcn", "needs the whole graph"),
        ("g.npz --batch-size 9 --explain", "mini-batches run eagerly"),
        ("g.npz --executor eager --profile", "describe a plan"),
        ("g.npz --task graphs", "suits 'nodes'"),
        ("g.npz --task links --folds 3", "divided by --seed"),
        ("g.npz --model gine", "needs edge features"),
        ("g.npz --model rgcn", "needs edge types"),
        ("g.npz --no-attributes", "only collections"),
        ("g.npz --checkpoint-every 1", "--checkpoint"),
        ("g.npz --checkpoint narrow.npz", "narrow.npz: "),
        ("g.npz --checkpoint same -o same", "would overwrite"),
        ("g.npz -o g.npz", "would overwrite"),
        ("g.npz -o no/model", "cannot write in no"),
        ("graphs -o graphs/G_A.txt", "would overwrite"),
        ("graphs --model lightgcn", "only scores links"),
        ("graphs --folds 3 --split 3", "from 0 to 2"),
        ("triples --scaling rows", "real-valued features"),
        ("triples --split 1", "no split, fold or target"),
        ("shop_train.npz --negatives 2", "--negatives does not apply"),
        ("shop_train.npz -o shop_test.txt", "would overwrite"),
    ],
)
def test_what_cannot_apply_is_refused_before_training(cli, data, arguments, cause):
    assert cause in cli.error("train", *arguments.split(), "--epochs", 10**9, cwd=data, timeout=60)


@pytest.mark.parametrize(
    "flags",
    [
        "--layers 1 --model gat",
        "--layers 1 --model gin --activation elu",
        "--layers 1 --task links --hidden 8",
        "--layers 1 --jk cat --hidden 8 --dropout 0.1 --residual",
        "--layers 3 --residual",
    ],
)
def test_the_printed_settings_repeat_a_short_stack(cli, data, flags):
    run = ["train", data / "g.npz", *flags.split(), "--epochs", 2]
    settings = shlex.split(cli.run(*run).stderr.split("settings:")[1].splitlines()[0])
    assert cli.json(*run[:2], *settings)["history"] == cli.json(*run)["history"]


def test_prediction_judges_no_labels_or_masks(data, trained, predicted, tmp_path):
    model, _ = trained("labels.npz", "--epochs 2")
    arrays = dict(np.load(data / "labels.npz"))
    placeholders = {"y": np.zeros(400, int), "test_mask": arrays["train_mask"]}
    np.savez(tmp_path / "new.npz", **arrays | placeholders)
    expected = predicted(model, "labels.npz")["probability"]
    assert (predicted(model, tmp_path / "new.npz")["probability"] == expected).all()


def test_graphs_are_predicted_within_a_limit(trained, predicted):
    model, _ = trained("graphs", "--epochs 2")
    limited = predicted(model, "graphs", "--memory-limit", "8M")["probability"]
    np.testing.assert_allclose(limited, predicted(model, "graphs")["probability"], rtol=1e-5)


def test_the_last_batch_may_have_one_row(cli, data, trained):
    size = np.load(data / "g.npz")["train_mask"].sum() - 1
    assert trained("g.npz", f"--model gin --batch-size {size} --epochs 2")[1]["epochs_run"] == 2


def test_mini_batches_are_scored_only_if_nodes_are_held_out(cli, data, tmp_path):
    empty = {name: np.zeros(400, bool) for name in ("val_mask", "test_mask")}
    np.savez(tmp_path / "all.npz", **dict(np.load(data / "g.npz")) | empty)
    flags = ["--batch-size", 64, "--epochs", 1]
    assert cli.json("train", data / "g.npz", *flags)["train_accuracy"] is not None
    assert cli.json("train", tmp_path / "all.npz", *flags)["train_accuracy"] is None


def test_the_plan_is_explained_and_profiled(cli, data):
    def printed(*flags):
        return cli.run("train", data / "g.npz", "--epochs", 2, *flags).stderr

    assert "spmm" not in printed()
    assert "spmm" in printed("--explain")
    assert "spmm" in printed("--profile")


RUNS = {
    "nodes": "g.npz --norm batch --schedule cosine",
    "sampled nodes": "g.npz --model sage --batch-size 128",
    "links": "g.npz --task links",
    "sampled links": "g.npz --task links --batch-size 1000 --fanouts 3,3",
    "graphs": "graphs --pool-layers --readout-dropout 0.5",
    "triples": "triples --validate-every 3",
    "recommendation": "shop_train.npz --batch-size 200",
}


def run_of(data, name, epochs):
    file, *flags = RUNS[name].split()
    return ["train", data / file, *flags, "--hidden", 8, "--epochs", epochs, "--patience", 0]


@pytest.mark.parametrize("name", RUNS)
def test_the_printed_settings_repeat_each_task(cli, data, name):
    run = run_of(data, name, 3)
    settings = shlex.split(cli.run(*run).stderr.split("settings:")[1].splitlines()[0])
    assert cli.json(*run[:2], *settings)["history"] == cli.json(*run)["history"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_is_killed_again_and_again_writes_the_same_model(cli, data, tmp_path, name):
    run = run_of(data, name, 60)
    expected = cli.json(*run, "-o", tmp_path / "expected")
    checkpoint = tmp_path / "checkpoint"
    run += ["-o", tmp_path / "model", "--checkpoint", checkpoint, "--checkpoint-every", 0]

    def last_written():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    moments = random.Random(name)
    endings = []
    for _ in range(5):
        before = last_written()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([cli.path, *map(str, run)], **quiet) as process:
            while last_written() == before and process.poll() is None:
                time.sleep(0.0005)
            time.sleep(moments.uniform(0, 0.003))
            process.kill()
        endings.append(process.returncode)
    assert -signal.SIGKILL in endings
    report = cli.json(*run)
    assert report["epochs_resumed"] > 0
    assert report["history"] == expected["history"]
    assert (tmp_path / "model").read_bytes() == (tmp_path / "expected").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"checkpoint", "expected", "model"}


def test_the_checkpoint_of_another_run_is_refused_and_kept(cli, data, trained, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    flags = ["--hidden", 16, "--epochs", 2, "--checkpoint", checkpoint]
    model, _ = trained("g.npz", f"--epochs 2 --checkpoint {checkpoint}")
    saved = checkpoint.read_bytes()
    error = cli.error("train", data / "g.npz", *flags, "--lr", 0.5)
    assert "--lr is '0.01' there and '0.5' here" in error
    assert "fingerprint" in cli.error("train", data / "narrow.npz", *flags)
    assert "not a checkpoint" in cli.error("train", data / "g.npz", "--checkpoint", model)
    assert checkpoint.read_bytes() == saved
    checkpoint.write_bytes(saved[:-1] + bytes([saved[-1] ^ 1]))
    assert "checksum" in cli.error("train", data / "g.npz", *flags)
