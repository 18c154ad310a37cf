"""The command of a build with a GPU back end, which NEARHOP_DEVICE names."""

import os
import subprocess

import numpy as np
import pytest
from embed_support import embedded, random_pairs, write_edges

DEVICE = os.environ.get("NEARHOP_DEVICE")
pytestmark = pytest.mark.skipif(DEVICE is None, reason="this build has no GPU back end")


@pytest.fixture(scope="module")
def graph(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "graph.npz"
    cli.json(
        "generate", "-o", path, "--nodes", 500, "--edges", 5000, "--features", 12, "--classes", 4
    )
    return path


@pytest.fixture(scope="module")
def gpu(cli, graph):
    result = cli.run("train", graph, "--device", DEVICE, "--epochs", 1)
    if f"{DEVICE}:0 is not available" in result.stderr:
        pytest.skip(result.stderr.strip())
    return DEVICE


def test_it_trains_on_the_cpu_whatever_the_machine_has(cli, graph):
    report = cli.json("train", graph, "--epochs", 20)
    assert report["device"] == "cpu"
    assert report["test_accuracy"] > 0.7


@pytest.mark.skipif(DEVICE != "cuda", reason="only CUDA builds promise this")
def test_it_starts_without_a_driver_or_cuda_library(cli):
    dynamic = subprocess.run(
        ["readelf", "-d", cli.path], capture_output=True, text=True, check=True
    )
    assert "libc.so" in dynamic.stdout
    assert "libcu" not in dynamic.stdout


def test_an_absent_device_is_named(cli, graph):
    assert f"{DEVICE}:99 is not available" in cli.error("train", graph, "--device", f"{DEVICE}:99")
    other = "hip" if DEVICE == "cuda" else "cuda"
    assert "built without that back end" in cli.error("train", graph, "--device", other)


@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "gatv2"])
def test_the_gpu_trains_as_the_cpu_does(cli, graph, gpu, model):
    flags = ("train", graph, "--model", model, "--hidden", 8, "--epochs", 5)
    report = cli.json(*flags, "--device", gpu)
    assert report["device"] == f"{gpu}:0"
    assert report["loss"] == pytest.approx(cli.json(*flags)["loss"], rel=1e-3)


def test_a_model_from_the_gpu_resumes_and_predicts_on_either(cli, graph, gpu, tmp_path):
    model, out = tmp_path / "model", tmp_path / "out.npz"
    run = ("train", graph, "--hidden", 8, "--epochs", 2, "--device", gpu, "-o", model)
    assert [cli.json(*run, "--checkpoint", tmp_path / "c")["epochs_resumed"] for _ in "ab"] == [
        0,
        2,
    ]
    probabilities = []
    for device in ("cpu", gpu):
        cli.json("predict", model, graph, "-o", out, "--device", device)
        probabilities.append(np.load(out)["probability"])
    np.testing.assert_allclose(*probabilities, atol=1e-5)


def test_a_model_too_large_for_the_gpu_is_refused_at_once(cli, graph, gpu):
    error = cli.error("train", graph, "--device", gpu, "--hidden", 300_000, "--layers", 3)
    assert f"out of memory on {gpu}:0" in error


@pytest.mark.parametrize("method", ["prone", "fastrp", "cleora"])
def test_the_gpu_embeds_as_the_cpu_does(cli, gpu, tmp_path, method):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(60, 400))
    flags = (tmp_path / "out.npz", "--method", method, "--dim", 8)
    on_cpu = embedded(cli, edges, *flags)[1]
    on_gpu = embedded(cli, edges, *flags, "--device", gpu, "--checkpoint-every", 0)[1]
    np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-3)


def test_networks_embed_on_the_gpu_as_on_the_cpu(cli, graph, gpu, tmp_path):
    model, edges, output = (tmp_path / name for name in ("m.safetensors", "e.txt", "v.npz"))
    cli.json("train", graph, "--epochs", 2, "--hidden", 8, "-o", model)
    np.savetxt(edges, np.arange(60)[:, None] * [1, 7] % 40, "%d")
    sage = ["--method", "sage", "--dim", 4, "--steps", 1, "--lr", 1e-5]
    for arguments in ([graph, "--model", model], [edges, *sage]):
        vectors = []
        for device in ("cpu", gpu):
            cli.json("embed", *arguments, "-o", output, "--device", device)
            vectors.append(np.load(output)["vectors"])
        np.testing.assert_allclose(*vectors, atol=0.01)
