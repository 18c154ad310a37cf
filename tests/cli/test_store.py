"""`nearhop convert`, and the graph store as docs/formats.md describes it."""

import resource
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xxhash

FIXTURE = Path(__file__).resolve().parent.parent / "fixtures" / "graph_v1.nhg"
FIXTURE_ROWS = "user,item,weight\n7,7,1.5\n10,é,2\n007,7,0.25\n7,7,1\n"
FIELDS = [
    "version",
    "checksum",
    "num_src",
    "num_dst",
    "num_edges",
    "weight_bytes",
    "num_ids",
    "id_bytes",
    "is_bipartite",
    "num_source_ids",
    "pairing",
    "rows",
    "merged_rows",
    "self_loops",
    "lists_both_directions",
]


def arrays_of(data):
    """Writable views of a store's header and arrays."""
    header = np.frombuffer(data, [(name, "<i8") for name in FIELDS], 1, 8)[0]
    arrays, at = {"header": header}, 128
    for name, dtype, count in (
        ("text", "u1", header["id_bytes"]),
        ("id_offsets", "<i8", header["num_ids"] + 1),
        ("offsets", "<i8", header["num_dst"] + 1),
        ("src", "<i4", header["num_edges"]),
        ("weight", "<f4", header["num_edges"] * header["weight_bytes"] // 4),
    ):
        arrays[name] = np.frombuffer(data, dtype, count, at)
        at += -(-arrays[name].nbytes // 64) * 64
    return arrays


def sealed(data):
    blocks = (data[at : at + (256 << 10)] for at in range(24, len(data), 256 << 10))
    hashes = b"".join(struct.pack("<Q", xxhash.xxh3_64_intdigest(block)) for block in blocks)
    return data[:16] + struct.pack("<Q", xxhash.xxh3_64_intdigest(hashes)) + data[24:]


def convert(cli, tmp_path, rows, *flags):
    (tmp_path / "edges.csv").write_text(rows)
    report = cli.json("convert", tmp_path / "edges.csv", "-o", tmp_path / "g.nhg", *flags)
    return report, bytearray((tmp_path / "g.nhg").read_bytes())


def test_the_first_version_is_still_written_and_read(cli, tmp_path):
    report, data = convert(cli, tmp_path, FIXTURE_ROWS, "--undirected", "--bipartite")
    assert data == FIXTURE.read_bytes() == sealed(data)
    assert (report["num_nodes"], report["num_edges"], report["merged_rows"]) == (5, 6, 1)
    arrays = arrays_of(data)
    assert arrays["text"].tobytes().decode() == "7100077é"
    assert arrays["id_offsets"].tolist() == [0, 1, 3, 6, 7, 9]
    assert arrays["offsets"].tolist() == [0, 1, 2, 3, 5, 6]
    assert arrays["src"].tolist() == [3, 4, 3, 0, 2, 1]
    assert arrays["weight"].tolist() == [2.5, 2, 0.25, 2.5, 0.25, 2]
    facts = cli.json("info", FIXTURE)
    assert (facts["num_nodes"], facts["num_edges"]) == (5, 6)


@pytest.mark.parametrize(
    ("flags", "src", "weight"),
    [
        ([], [0, 1, 0, 0], [1, 4, 2, 3]),
        (["--merge"], [0, 1, 0], [1, 4, 5]),
        (["--undirected"], [0, 1, 0], [1, 9, 9]),
    ],
)
def test_rows_are_merged_only_on_request(cli, tmp_path, flags, src, weight):
    _, data = convert(cli, tmp_path, "source,target,weight\na,b,3\na,a,1\nb,a,4\na,b,2\n", *flags)
    assert (arrays_of(data)["src"].tolist(), arrays_of(data)["weight"].tolist()) == (src, weight)


def test_a_matrix_keeps_its_shape_and_its_isolated_nodes(cli, tmp_path):
    for shape, nodes in (((4, 4), 4), ((4, 3), 7)):
        matrix = tmp_path / "a.mtx"
        matrix.write_text(
            f"%%MatrixMarket matrix coordinate pattern general\n{shape[0]} {shape[1]} 1\n1 2\n"
        )
        for flags, edges in ((["--undirected"], 2), ([], 1)):
            report = cli.json("convert", matrix, "-o", tmp_path / "g.nhg", *flags)
            assert (report["num_nodes"], report["num_edges"]) == (nodes, edges)
        header = arrays_of((tmp_path / "g.nhg").read_bytes())["header"]
        assert (header["num_dst"], header["num_src"]) == shape


def refusal(cli, tmp_path, data):
    (tmp_path / "bad.nhg").write_bytes(data)
    message = cli.error("convert", tmp_path / "bad.nhg", "-o", tmp_path / "out.nhg")
    assert "bad.nhg" in message
    return message


def test_a_damaged_store_is_refused(cli, tmp_path):
    data = FIXTURE.read_bytes()
    assert "cut short" in refusal(cli, tmp_path, data[:-1])
    assert "cut short" in refusal(cli, tmp_path, data[:12])
    assert "damaged" in refusal(cli, tmp_path, data + b"\0")
    assert "checksum" in refusal(cli, tmp_path, data[:-1] + b"\1")
    assert "format version 2" in refusal(cli, tmp_path, data[:8] + b"\2" + data[9:])


@pytest.mark.parametrize(
    ("array", "index", "value", "words"),
    [
        ("header", "num_edges", 1 << 62, "contradicts"),
        ("header", "num_src", 4, "contradicts"),
        ("header", "num_source_ids", 6, "contradicts"),
        ("header", "num_source_ids", 4, "ids are out of order"),
        ("id_offsets", 0, -1, "offsets are out of order"),
        ("id_offsets", 5, 10, "offsets are out of order"),
        ("offsets", 2, 1 << 40, "offsets are out of order"),
        ("offsets", 5, 5, "offsets are out of order"),
        ("src", 5, 5, "a node that it lacks"),
        ("src", 0, -1, "a node that it lacks"),
        ("src", 3, 3, "a row is out of order"),
    ],
)
def test_a_wrong_store_is_refused_despite_its_checksum(cli, tmp_path, array, index, value, words):
    data = bytearray(FIXTURE.read_bytes())
    arrays_of(data)[array][index] = value
    assert words in refusal(cli, tmp_path, sealed(data))


def many_rows(count):
    """As many ids as rows, and a hub that has half of the rows."""
    numbers = np.random.default_rng(0).integers(0, count, (count, 2))
    numbers[::2, 1] = 7
    lines = np.full((count, 2, 8), [[ord(",")], [ord("\n")]], np.uint8)
    for place in range(7):
        lines[:, :, place] = numbers // 10**place % 10 + ord("a")
    return b"source,target\n" + lines.tobytes()


def test_a_full_disk_is_an_error_and_keeps_the_old_store(cli, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    _, old = convert(cli, tmp_path, FIXTURE_ROWS)
    for count, name in ((5000, "a temporary file in"), (1200, "g.nhg")):
        (tmp_path / "edges.csv").write_bytes(many_rows(count))
        arguments = ("convert", tmp_path / "edges.csv", "-o", tmp_path / "g.nhg")
        message = cli.error(*arguments, status=1, preexec_fn=limit_file_size)
        assert name in message
        assert "cannot write" in message
        assert sorted(path.name for path in tmp_path.iterdir()) == ["edges.csv", "g.nhg"]
        assert (tmp_path / "g.nhg").read_bytes() == old


def least_limit(cli, tmp_path):
    """In bytes, from the refusal of a lower one."""
    (tmp_path / "edges.csv").write_text(FIXTURE_ROWS)
    arguments = ("convert", tmp_path / "edges.csv", "-o", tmp_path / "g.nhg", "--threads=2")
    message = cli.error(*arguments, "--memory-limit=1M")
    return int(float(message.split("needs about ")[1].removesuffix(" MiB")) * 2**20)


def test_too_low_a_limit_is_refused_with_one_that_would_do(cli, tmp_path):
    flags = ("--threads=2", f"--memory-limit={least_limit(cli, tmp_path)}")
    assert convert(cli, tmp_path, FIXTURE_ROWS, *flags)[0]["rows"] == 4


def test_ids_and_edges_that_outgrow_the_limit_give_the_same_store(cli, tmp_path):
    if b"__asan_init" in Path(cli.path).read_bytes():
        pytest.skip("AddressSanitizer keeps freed memory")
    # From a small parent, since a child's peak starts at its parent's.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)"
    )
    rows, limit = many_rows(1_000_000), least_limit(cli, tmp_path)

    def peak(name, *flags):
        command = [cli.path, "convert", "-", "-o", tmp_path / name, "--undirected", "--threads=2"]
        command = [sys.executable, "-S", "-c", measure, *command, *flags]
        return int(subprocess.check_output(command, input=rows).split()[-1])

    assert peak("free") > limit + (10 << 20)
    assert peak("held", f"--memory-limit={limit}") < limit
    assert (tmp_path / "held").read_bytes() == (tmp_path / "free").read_bytes()


@pytest.mark.parametrize("direction", ["--directed", "--undirected"])
def test_a_matrix_whose_reading_outgrew_the_limit_is_refused(cli, tmp_path, direction):
    count, limit = 4_000_000, least_limit(cli, tmp_path)
    banner = f"%%MatrixMarket matrix coordinate real general\n2 2 {count}\n"
    (tmp_path / "a.mtx").write_text(banner + "1 2 1\n" * count)
    arguments = ("convert", tmp_path / "a.mtx", "-o", tmp_path / "g.nhg", "--threads=2", direction)
    assert "is read whole, which took" in cli.error(*arguments, f"--memory-limit={limit}")
