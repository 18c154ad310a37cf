import os
import pty
import re
import resource
import shlex
import subprocess

import numpy as np
import pytest


@pytest.fixture(scope="module")
def graph(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "graph.npz"
    cli.json("generate", "-o", path, "--nodes", 2000, "--features", 16, "--classes", 4)
    return path


def results(report):
    return {
        key: value for key, value in report.items() if "seconds" not in key and key != "threads"
    }


def test_generate_writes_what_numpy_and_info_read(cli, graph):
    arrays = np.load(graph)
    assert arrays["edge_index"].shape == (2, 20_000)
    assert arrays["x"].shape == (2000, 16)
    assert arrays["num_nodes"] == 2000
    src, dst = arrays["edge_index"]
    info = cli.json("info", graph)
    assert (info["num_nodes"], info["num_edges"], info["num_classes"]) == (2000, 20_000, 4)
    assert info["max_in_degree"] == np.bincount(dst).max()
    assert info["homophily"] == (arrays["y"][src] == arrays["y"][dst]).mean()
    assert info["num_train"] == arrays["train_mask"].sum()
    assert "20,000" in cli.run("info", graph).stdout


@pytest.mark.parametrize("nodes", [1, 2, 3, 5, 11, 30, 41])
def test_generate_fits_its_defaults_to_a_small_graph(cli, tmp_path, nodes):
    assert cli.json("generate", "-o", tmp_path / "g.npz", "--nodes", nodes)["num_nodes"] == nodes


@pytest.mark.parametrize(
    ("model", "optimizer"),
    [("gcn", "adam"), ("sage", "adamw"), ("gcn", "sgd"), ("gat", "adam"), ("gatv2", "adam")],
)
def test_train_learns(cli, graph, model, optimizer):
    flags = [
        "--model",
        model,
        "--optimizer",
        optimizer,
        "--epochs",
        40,
        "--hidden",
        16,
        "--lr",
        0.1,
    ]
    report = cli.json("train", graph, *flags)
    assert 0.8 < report["test_accuracy"] <= 1
    assert report["epoch_seconds"] > 0


def test_the_printed_settings_repeat_the_run(cli, graph):
    flags = ["--epochs", 5, "--seed", 3, "--lr", 0.03]
    printed = cli.run("train", graph, *flags)
    assert printed.stdout.startswith("test accuracy")
    settings = shlex.split(printed.stderr.split("settings:")[1].splitlines()[0])
    assert results(cli.json("train", graph, *settings)) == results(cli.json("train", graph, *flags))


def test_the_seed_matters_and_the_threads_do_not(cli, graph):
    def run(*flags):
        return results(cli.json("train", graph, "--epochs", 5, *flags))

    assert run("--threads", 1) == run("--threads", 2) == run("--threads", 7)
    assert run("--seed", 1)["loss"] != run("--seed", 0)["loss"]


def test_a_leading_zero_is_not_octal(cli, graph):
    assert cli.json("train", graph, "--epochs", "010")["epochs_run"] == 10


def test_a_terminal_gets_a_bar_and_a_log_does_not(cli, graph):
    reader, writer = pty.openpty()
    command = [cli.path, "train", graph, "--epochs", "2"]
    subprocess.run(command, stderr=writer, stdout=subprocess.DEVNULL, check=True)
    assert b"[##########          ] epoch 1/2" in os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert "\x1b" not in cli.run(*command[1:]).stderr


@pytest.mark.parametrize("command", [[], ["train"], ["predict"], ["generate"], ["info"]])
def test_help_shows_an_example(cli, command):
    result = cli.run(*command, "--help")
    assert result.returncode == 0
    assert re.search(r"(Example|Start with):\s+nearhop .* graph\.npz", result.stdout)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model gat2", "gcn,sage"),
        ("--heads 4", "need a model with attention"),
        ("--model gat --heads 0", "--heads"),
        ("--model gat --attention-dropout 2", "--attention-dropout"),
        ("--epochs 0", "--epochs: expected a whole number from 1"),
        ("--epochs 1.5", "found '1.5'"),
        ("--layers -1", "--layers"),
        ("--hidden lots", "--hidden"),
        ("--hidden 99999999999999999999", "--hidden"),
        ("--dropout 1.5", "from 0 to 1"),
        ("--lr nan", "--lr"),
        ("--lr 0,01", "found '0,01'"),
        ("--seed -1", "--seed"),
        ("--threads 100000", "--threads"),
        ("--split 1", "split 1 was asked for"),
        ("--device cuda:99", "not available"),
        ("--device tpu", "expected cpu"),
        ("--epoch 5", "--epoch"),
        ("--hidden 1000000000000", "out of memory: training 2 layers of width 1000000000000"),
        ("--hidden 9000000000000000000", "out of memory"),
        ("--hidden 300000 --layers 3", "out of memory"),
    ],
)
def test_a_bad_request_to_train_is_refused(cli, graph, flags, cause):
    assert cause in cli.error("train", graph, *flags.split(), "--json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "expected a command"),
        ("trian x.npz", "found 'trian'"),
        ("train", "DATA is required"),
        ("train nowhere.npz", "nowhere.npz: cannot open: No such file"),
        ("info .", "it holds no files to read"),
        ("generate", "--output is required"),
        ("generate -o no/such/folder.npz", "cannot write in no/such"),
        ("generate -o g.npz --nodes 10 --edges 1000", "allow at most"),
        ("generate -o g.npz --nodes 10 --classes 11", "classes must be from 1 to 10"),
        ("generate -o g.npz --nodes 2000000000 --edges 1000000000000000", "out of memory"),
    ],
)
def test_other_bad_requests_are_refused_and_write_nothing(cli, tmp_path, arguments, cause):
    assert cause in cli.error(*arguments.split(), cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_divergence_is_a_failure_and_not_a_result(cli, graph):
    assert "lower the learning rate" in cli.error("train", graph, "--lr", "1e30", status=1)


def test_a_full_disk_is_a_failure_and_keeps_the_old_file(cli, tmp_path):
    path = tmp_path / "g.npz"
    path.write_text("old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    options = {"preexec_fn": limit_file_size, "restore_signals": False}
    assert "cannot write" in cli.error("generate", "-o", path, status=1, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
