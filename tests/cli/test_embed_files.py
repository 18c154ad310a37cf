"""What `nearhop embed` writes, and reads back to align to."""

import csv
import json
import resource
import signal

import numpy as np
import pytest
from embed_support import embedded, random_pairs, write_edges

ODD_IDS = ["007", "7", "-5", "=1+1", "'=x", "@a", 'say "hi"', "a,b", "two\nlines", " é😀 ", "#tag"]


def room_for(count):
    """Makes the disk seem full to a command once a file has that many bytes."""

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (count, count))

    return limit_file_size


def write_ring(path, ids):
    with path.open("w", newline="") as file:
        rows = zip(ids, ids[1:] + ids[:1], strict=True)
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("source", "target"), *rows])
    return path


def test_the_manifest_describes_the_job(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", [(0, 1), (1, 0), (1, 2), (2, 2)])
    ids, vectors, printed = embedded(cli, edges, tmp_path / "out.npz", "--seed", 7)
    assert (ids, vectors.shape, vectors.dtype) == (["n0", "n1", "n2"], (3, 128), np.float32)
    manifest = json.loads((tmp_path / "out.npz.manifest.json").read_text())
    assert manifest == printed
    assert manifest["settings"].items() >= {"method": "prone", "seed": 7, "dim": 128}.items()
    counts = {"num_nodes": 3, "num_edges": 3, "merged_rows": 1, "self_loops": 1}
    assert manifest.items() >= counts.items()
    assert manifest["input"]["files"][0]["bytes"] == edges.stat().st_size
    assert manifest["output"]["bytes"] == (tmp_path / "out.npz").stat().st_size
    assert len(list(tmp_path.iterdir())) == 3


def test_ids_come_back_as_given_and_csv_escapes_formulas(cli, tmp_path):
    edges = write_ring(tmp_path / "edges.csv", ODD_IDS)
    ids, vectors, _ = embedded(cli, edges, tmp_path / "out.npz", "--dim", 4)
    assert sorted(ids) == sorted(ODD_IDS)

    result = cli.run("embed", edges, "-o", tmp_path / "out.csv", "--dim", 4)
    assert "3 in all" in result.stderr
    assert ".npz and .parquet" in result.stderr
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "v0", "v1", "v2", "v3"]
    assert [row[0] for row in rows] == ["'" * (i in ("=1+1", "'=x", "@a")) + i for i in ids]
    np.testing.assert_array_equal(np.array([row[1:] for row in rows], np.float32), vectors)

    for previous in ("out.csv", "out.npz"):
        flags = ("--dim", 4, "--align-to", tmp_path / previous)
        assert embedded(cli, edges, tmp_path / "new.npz", *flags)[2]["drift"]["shared"] == len(ids)
    assert "cannot hold the space" in cli.error("embed", edges, "-o", tmp_path / "out.txt")
    assert not (tmp_path / "out.txt").exists()


@pytest.mark.parametrize("ending", ["npz", "csv", "txt"])
def test_a_bipartite_embedding_keeps_its_sides(cli, tmp_path, ending):
    edges = write_edges(tmp_path / "edges.csv", [(7, 7), (7, 8), (9, 8)])
    output = tmp_path / f"out.{ending}"
    flags = ("--bipartite", "--dim", 4)
    cli.json("embed", edges, "-o", output, *flags)
    expected = ["source:n7", "source:n9", "target:n7", "target:n8"]
    if ending == "npz":
        with np.load(output) as file:
            assert list(map("{}:{}".format, file["sides"], file["ids"])) == expected
    elif ending == "csv":
        rows = list(csv.DictReader(output.read_text().splitlines()))
        assert [f"{row['side']}:{row['id']}" for row in rows] == expected
    else:
        assert [line.split()[0] for line in output.read_text().splitlines()] == ["4", *expected]
    drift = cli.json("embed", edges, "-o", output, *flags, "--align-to", output)["drift"]
    assert (drift["shared"], drift["mean"]) == (4, pytest.approx(0, abs=1e-6))


def test_one_long_id_does_not_blow_up_an_npz_file(cli, tmp_path):
    edges = write_ring(tmp_path / "edges.csv", ["x" * 4000, *map(str, range(20000))])
    assert "write another format" in cli.error("embed", edges, "-o", tmp_path / "out.npz")


def test_the_native_command_refuses_parquet_before_reading(cli, tmp_path):
    (tmp_path / "edges.csv").write_text("a,b\nbroken\n")
    error = cli.error("embed", tmp_path / "edges.csv", "-o", tmp_path / "out.parquet")
    assert "cannot write Parquet" in error


@pytest.mark.parametrize("ending", ["npz", "csv"])
def test_a_full_disk_leaves_the_old_output_and_nothing_else(cli, tmp_path, ending):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(300, 900))
    output = tmp_path / f"out.{ending}"
    cli.json("embed", edges, "-o", output, "--dim", 2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    error = cli.error("embed", edges, "-o", output, status=1, preexec_fn=room_for(50_000))
    assert f"out.{ending}: cannot write" in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_alignment_is_the_best_rotation_and_reports_the_drift(cli, tmp_path):
    pairs = random_pairs(1500, 15000)
    old = write_edges(tmp_path / "old.csv", pairs[(pairs >= 10).all(1) | (pairs < 5).all(1)])
    new = write_edges(tmp_path / "new.csv", pairs[(pairs < 1480).all(1)])
    old_ids, old_vectors, _ = embedded(cli, old, tmp_path / "old.npz", "--dim", 4, "--seed", 1)
    ids, free, _ = embedded(cli, new, tmp_path / "free.npz", "--dim", 4)
    # As another program might have saved it.
    order = np.random.default_rng(0).permutation(len(old_ids))
    previous = tmp_path / "previous.npz"
    np.savez_compressed(
        previous, ids=np.array(old_ids)[order], vectors=np.asfortranarray(old_vectors[order], float)
    )
    _, aligned, manifest = embedded(
        cli, new, tmp_path / "new.npz", "--dim", 4, "--align-to", previous
    )

    shared, rows, old_rows = np.intersect1d(ids, old_ids, return_indices=True)
    u, _, vt = np.linalg.svd(free[rows].T.astype(float) @ old_vectors[old_rows])
    np.testing.assert_allclose(aligned, free @ u @ vt, atol=1e-4)
    moved = 1 - (aligned[rows] * old_vectors[old_rows]).sum(1)
    drift = manifest["drift"]
    assert (drift["shared"], drift["removed"]) == (len(shared), len(old_ids) - len(shared))
    assert drift["added"] == len(ids) - len(shared) > 0
    assert drift["mean"] == pytest.approx(moved.mean(), abs=1e-5)
    assert drift["median"] == pytest.approx(np.median(moved), rel=0.02)
    assert drift["mean"] < 0.1 < drift["mean_unaligned"]
    assert drift["most_moved"][0]["id"] == shared[moved.argmax()]
    assert sum(drift["histogram"]) == len(shared)


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("a.txt", "1 3\nn0 1 2 3\n", "expected vectors of 2 numbers, found 3"),
        ("a.txt", "1 2\nother 1 2\n", "none of its 1 ids"),
        ("a.txt", "2 2\nn0 1 2\n", "declares 2 vectors, and has 1"),
        ("a.txt", "2 2\nn0 1 2\nn0 1 2\n", "twice"),
        ("a.txt", "1 2\nn0 1 nan\n", "finite"),
        ("a.csv", "id,v0,v1\nn0,1,2\nn1,1,x\n", "line 3"),
        ("a.csv", "n0,1,2\n", "expected a header"),
        ("a.csv", "", "no vectors"),
        ("a.npz", "text", "not an .npz file"),
    ],
)
def test_a_bad_previous_embedding_is_refused(cli, tmp_path, name, text, problem):
    edges = write_edges(tmp_path / "edges.csv", [(0, 1)])
    (tmp_path / name).write_text(text)
    flags = ("--dim", 2, "--align-to", tmp_path / name)
    assert problem in cli.error("embed", edges, "-o", tmp_path / "out.npz", *flags)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_folder_that_only_has_the_name_of_the_scratch_folder_loses_nothing(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(20, 40))
    mine = tmp_path / "out.npz.scratch" / "checkpoint.npz"
    mine.parent.mkdir()
    mine.write_text("not the job's")
    assert "would delete checkpoint.npz" in cli.error("embed", edges, "-o", tmp_path / "out.npz")
    assert list(mine.parent.iterdir()) == [mine]


def test_the_previous_embedding_is_neither_read_as_edges_nor_replaced(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(20, 40))
    previous = tmp_path / "previous.csv"
    cli.json("embed", edges, "-o", previous, "--dim", 2)
    flags = ("-o", tmp_path / "out.csv", "--dim", 2, "--align-to", previous)
    assert "also be read as edges" in cli.error("embed", edges, previous, *flags)
    manifest = f"{previous}.manifest.json"
    assert "would overwrite" in cli.error("embed", edges, *flags, "--report", manifest)


def test_a_page_that_does_not_fit_on_the_disk_gives_status_1(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(300, 900))
    flags = ("-o", tmp_path / "out.npz", "--dim", 2, "--report", tmp_path / "page.html")
    error = cli.error("embed", edges, *flags, status=1, preexec_fn=room_for(15_000))
    assert "page.html: cannot write" in error


def test_a_folder_of_features_is_input_too(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(1000, 2000))
    part = tmp_path / "features" / "part-0.csv"
    part.parent.mkdir()
    part.write_text("id,x\n" + "".join(f"n{node},0.5\n" for node in range(1000)))
    job = ("embed", edges, "--method", "sage", "--features", part.parent, "--dim", 4, "--steps", 1)
    assert "be read as input" in cli.error(*job, "-o", part.parent / "out.csv")
    job += ("-o", tmp_path / "out.csv", "--checkpoint-every", 0)
    cli.error(*job, status=1, preexec_fn=room_for(20_000))
    part.write_text(part.read_text().replace("0.5", "0.7", 1))
    assert "'features' changed" in cli.error(*job)


@pytest.mark.parametrize("ending", ["npz", "csv", "txt"])
def test_a_mutated_embedding_is_read_or_refused(cli, tmp_path, ending):
    edges = write_edges(tmp_path / "edges.csv", [(0, 1), (1, 2)])
    previous = tmp_path / f"previous.{ending}"
    job = ("embed", edges, "--dim", 2, "--bipartite")
    cli.json(*job, "-o", previous)
    original = previous.read_bytes()
    rng = np.random.default_rng(0)
    for _ in range(12):
        at = rng.integers(len(original))
        inserted = bytes(rng.choice(list(b'"\n\r\t\v, -e9\0\xff'), rng.integers(3)).tolist())
        previous.write_bytes(original[:at] + inserted + original[at + rng.integers(3) :])
        result = cli.run(*job, "-o", tmp_path / "out.npz", "--align-to", previous, errors="replace")
        assert result.returncode in (0, 2), result.stderr
