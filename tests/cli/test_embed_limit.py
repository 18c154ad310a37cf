"""`nearhop embed` within a memory limit, and after a kill."""

import fcntl
import os
import re
import resource
import subprocess
import sys
import time

import numpy as np
import pytest
from embed_support import MEASURE, embedded, random_pairs, write_edges

MIB = 1 << 20
NODES = 70_000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """With a hub that is too long for a block, in either direction."""
    star = np.stack([np.arange(NODES), np.full(NODES, 5)], axis=1)
    pairs = np.concatenate([random_pairs(NODES, 2 * NODES), star, star[:, ::-1]])
    weights = np.random.default_rng(0).integers(0, 5, len(pairs))
    return write_edges(tmp_path_factory.mktemp("large") / "edges.csv", pairs, weights)


@pytest.fixture(scope="module")
def measurable(cli):
    linked = subprocess.run(["ldd", cli.path], capture_output=True, text=True, check=False).stdout
    if "asan" in linked:
        pytest.skip("AddressSanitizer's own memory is outside the limit")


def peak_bytes(cli, *arguments):
    command = [sys.executable, "-S", "-c", MEASURE, cli.path, *map(str, arguments)]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])


@pytest.mark.usefixtures("measurable")
@pytest.mark.parametrize(
    "flags",
    [["--power-iterations", 1, "--directed"], ["--method", "fastrp"], ["--method", "cleora"]],
)
def test_the_least_limit_is_held_and_changes_no_bit(cli, large, tmp_path, flags):
    free, held, previous = (tmp_path / f"{name}.npz" for name in ("free", "held", "previous"))
    ids = [f"n{i}" for i in range(0, 3000, 2)]
    np.savez(previous, ids=ids, vectors=np.random.default_rng(0).random((len(ids), 70)))
    command = ("embed", large, *flags, "--dim", 70, "--threads", 2, "--align-to", previous)
    needs = cli.json(*command, "-o", held, "--dry-run")
    assert list(tmp_path.iterdir()) == [previous]
    limit = needs["least_memory_limit_bytes"]
    assert limit < peak_bytes(cli, *command, "-o", free) < needs["memory_bytes"]
    scratch = ("--scratch", tmp_path / "scratch")
    assert peak_bytes(cli, *command, "-o", held, "--memory-limit", limit, *scratch) <= limit
    assert held.read_bytes() == free.read_bytes()
    assert held.stat().st_size < needs["output_bytes"]
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.usefixtures("measurable")
def test_too_low_a_limit_is_refused_with_one_that_would_do(cli, large, tmp_path):
    command = ("embed", large, "-o", tmp_path / "out.npz", "--dim", 1024, "--threads", 2)
    error = cli.error(*command, "--memory-limit", "80M")
    least = cli.json(*command, "--dry-run", "--memory-limit", "80M")
    assert not least["fits"]
    stated = int(re.search(r"prone needs a memory limit of at least (\d+)M", error)[1]) * MIB
    assert stated == pytest.approx(least["least_memory_limit_bytes"], rel=0.1)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("measurable")
def test_the_limit_holds_for_a_previous_embedding_in_fortran_order(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(3000, 9000))
    ids = [f"n{i}" for i in range(100_000)][::-1]
    vectors = np.random.default_rng(0).random((len(ids), 128), np.float32)
    np.savez(tmp_path / "columns.npz", ids=ids, vectors=np.asfortranarray(vectors))
    np.savez(tmp_path / "rows.npz", ids=ids[-3000:], vectors=vectors[-3000:])
    flags = ("--method", "cleora", "--threads", 1, "--align-to")
    expected = embedded(cli, edges, tmp_path / "free.npz", *flags, tmp_path / "rows.npz")[1]
    held = ("-o", tmp_path / "held.npz", "--memory-limit", "64M")
    assert peak_bytes(cli, "embed", edges, *held, *flags, tmp_path / "columns.npz") <= 64 * MIB
    np.testing.assert_array_equal(np.load(tmp_path / "held.npz")["vectors"], expected)


@pytest.mark.usefixtures("measurable")
@pytest.mark.parametrize("kind", ["paired", "repeats", "one way", "unlike weights", "directed"])
def test_numbered_edges_give_what_their_rows_of_text_do(cli, tmp_path, kind):
    pairs = np.unique(np.sort(random_pairs(50, 200)), axis=0)
    weights = np.random.default_rng(0).integers(1, 5, len(pairs))
    if kind not in ("one way", "directed"):
        crosses = pairs[:, 0] != pairs[:, 1]
        pairs = np.concatenate([pairs, pairs[crosses, ::-1]])
        weights = np.concatenate([weights, weights[crosses] + (kind == "unlike weights")])
    if kind == "repeats":
        pairs, weights = np.tile(pairs, (2, 1)), np.tile(weights, 2)
    np.savez(tmp_path / "edges.npz", edge_index=pairs.T, edge_weight=weights)
    table = np.column_stack([pairs, weights])
    np.savetxt(tmp_path / "edges.txt", table, "%d", header="src dst weight", comments="")
    flags = ["--dim=4", "--threads=1", *["--directed"] * (kind == "directed")]
    *_, expected = embedded(cli, tmp_path / "edges.txt", tmp_path / "out.npz", *flags)
    for limit in ([], ["--memory-limit=200M"]):
        *_, found = embedded(cli, tmp_path / "edges.npz", tmp_path / "out.npz", *flags, *limit)
        for key in ("output", "num_edges", "merged_rows", "self_loops"):
            assert found[key] == expected[key]


@pytest.fixture
def job(tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(1500, 6000))
    return ("embed", edges, "-o", tmp_path / "out.npz", "--dim", 16, "--power-iterations", 100)


@pytest.fixture
def killed(cli, job, tmp_path):
    """After about ten of its 300 steps."""
    checkpoint = tmp_path / "out.npz.scratch" / "checkpoint.npz"
    with subprocess.Popen([cli.path, *map(str, job), "--checkpoint-every=0"]) as process:
        while not checkpoint.exists() or np.load(checkpoint)["steps"][0] < 10:
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    assert not (tmp_path / "out.npz").exists()
    return job


def test_a_killed_job_resumes_to_the_same_bits(cli, killed, tmp_path):
    assert cli.json(*killed)["resumed"]
    resumed = (tmp_path / "out.npz").read_bytes()
    assert len(list(tmp_path.iterdir())) == 3
    assert not cli.json(*killed)["resumed"]
    assert (tmp_path / "out.npz").read_bytes() == resumed


@pytest.mark.usefixtures("measurable")
def test_a_job_that_filled_the_disk_in_memory_resumes_in_files_and_back(cli, large, tmp_path):
    def leave_no_room_for_the_output():
        resource.setrlimit(resource.RLIMIT_FSIZE, (NODES * 40 * 4,) * 2)

    flags = ("--method", "fastrp", "--dim", 40, "--threads", 2)
    expected = embedded(cli, large, tmp_path / "free.npz", *flags)[1]
    command = ("embed", large, "-o", tmp_path / "out.npz", *flags, "--checkpoint-every", 0)
    limit = ("--memory-limit", "64M")
    for first, second in (((), limit), (limit, ())):
        cli.error(*command, *first, status=1, preexec_fn=leave_no_room_for_the_output)
        _, vectors, manifest = embedded(cli, large, tmp_path / "out.npz", *flags, *second)
        assert manifest["resumed"]
        assert bool(manifest["slice_columns"]) == bool(second)
        np.testing.assert_array_equal(vectors, expected)


def test_changed_settings_or_inputs_or_a_damaged_checkpoint_are_refused(cli, killed, tmp_path):
    assert "'seed' changed from 0 to 1" in cli.error(*killed, "--seed", 1)
    edges = tmp_path / "edges.csv"
    text, times = edges.read_text(), edges.stat()
    edges.write_text(text.replace("n1,", "n2,", 1))
    os.utime(edges, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert re.search("input changed.*--restart", cli.error(*killed))

    edges.write_text(text)
    for matrix in (tmp_path / "out.npz.scratch").glob("*.matrix"):
        matrix.write_bytes(matrix.read_bytes()[::-1])
    assert "damaged" in cli.error(*killed)
    assert not cli.json(*killed[:6], "--restart")["resumed"]
    assert len(list(tmp_path.iterdir())) == 3


def test_two_jobs_cannot_share_a_scratch_folder(cli, job, tmp_path):
    folder = tmp_path / "out.npz.scratch"
    folder.mkdir()
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another job" in cli.error(*job, "--restart")
    (folder / "mine.txt").write_text("not the job's")
    cli.json(*job)
    assert [path.name for path in folder.iterdir()] == ["mine.txt"]
