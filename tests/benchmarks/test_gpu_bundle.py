"""The GPU bundle's runner, with scripts in place of the programs that it starts."""

import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"

# TROUBLE names what goes wrong. Our calls take 1 ms, and a peer's 3.
WORKER = """
import json, os, sys, time
trouble = os.environ["TROUBLE"].split()
library = "torch" if len(sys.argv) == 2 else sys.argv[1]
if "absent" in trouble:
    sys.exit(77)
is_narrow = False
for line in sys.stdin:
    name, *arguments = json.loads(line)
    if name == "set_case":
        width = arguments[0]["shapes"][0][-1]
        is_narrow = library == "nearhop" and arguments[0]["dtype"] != "float32"
    now = lambda what: name == "first_call" and f"{library}-{what}-{width}" in trouble
    if now("crashes"):
        os.kill(os.getpid(), 9)
    if now("hangs"):
        open(os.environ["PID_FILE"], "w").write(str(os.getpid()))
        time.sleep(60)
    digest = [{"size": 1, "norm": 1, "sample": [float("nan") if now("errs") else 1]}]
    value = {
        "version": "emulator" if "emulated" in trouble else library,
        "set_case": ["float32"] * is_narrow + [library],
        "first_call": {"preparation": 0, "first": 0.01, "digest": digest},
        "time": 0.001 if arguments[:1] == ["nearhop"] else 0.003,
    }.get(name)
    print(json.dumps({"error": "no memory"} if now("throws") else {"value": value}), flush=True)
"""
HARNESS = """#!/bin/sh
case "$TROUBLE" in *absent*) exit 77 ;; esac
echo "[ RUN      ] Suite.Test"
case "$TROUBLE $2" in
  *test-fails*=Gpu*) echo "[  FAILED  ] Suite.Test (1 ms)"; exit 1 ;;
  *test-hangs*=Gpu*) sleep 60 ;;
esac
echo "[       OK ] Suite.Test (1 ms)"
"""
SANITIZER = """#!/bin/sh
case "$TROUBLE $1" in
  *unsupported*) echo "========= Error: Device not supported."; exit 86 ;;
  *overrun*memcheck) echo "========= Invalid __global__ read of size 4 bytes"; exit 86 ;;
  *slow*racecheck) setsid sleep 60 & echo $! >"$PID_FILE"; wait ;;
esac
while [ ! -x "$1" ]; do shift; done
exec "$@"
"""
GENERATOR = """#!/bin/sh
cp "$(dirname "$0")/graph.npz" "$3"
"""


@pytest.fixture
def run(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    runpy.run_path(BENCHMARKS / "gpu" / "bundle.py")["add_scripts"](tmp_path)
    (tmp_path / "python" / "gpu" / "torch_worker.py").write_text(WORKER)
    np.savez(programs / "graph.npz", edge_index=np.int32([[1, 0], [0, 1]]))
    for name, script in {
        "gpu_benchmark": f"#!{sys.executable}{WORKER}",
        "nearhop_tests": HARNESS,
        "compute-sanitizer": SANITIZER,
        "nearhop": GENERATOR,
    }.items():
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)

    def run(trouble, parts="tests sanitizer spmm", graphs="citation", seconds=60):
        flags = f"--parts {parts} --graphs {graphs} --seconds {seconds}".split()
        environment = os.environ | {
            "TROUBLE": trouble,
            "PID_FILE": str(tmp_path / "pid"),
            "PYTHON": sys.executable,
            "PATH": f"{programs}:{os.environ['PATH']}",
        }
        command = [tmp_path / "run", "--out", tmp_path / "out", *flags]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
        assert result.stdout == (tmp_path / "out" / "table.md").read_text(), result.stderr
        result.rows = json.loads((tmp_path / "out" / "results.json").read_text())["rows"]
        result.statuses = {name: row["status"] for name, row in result.rows.items()}
        return result

    return run


def has_ended(pid_file):
    state = Path("/proc", pid_file.read_text().strip(), "stat")
    return not state.exists() or state.read_text().split()[2] == "Z"


def test_a_healthy_machine_passes_and_a_missing_graph_is_skipped(run):
    result = run("", graphs="citation tolokers")
    assert result.returncode == 0
    assert {result.statuses[name] for name in ("tests", "racecheck", "copy")} == {"passed"}
    assert result.statuses["spmm tolokers 64"] == "skipped"
    mean = result.rows["mean of spmm, target 1.3x"]
    assert (mean["status"], mean["ratio"]) == ("met", pytest.approx(3))
    assert mean["note"].startswith("6 of 12 cases")


def test_narrow_types_are_timed_beside_a_peer_and_our_float32(run):
    rows = run("", "narrow blas").rows
    assert rows["narrow citation spmm 128 int8"]["note"].strip() == "3.00x our float32"
    assert rows["mean of narrow, target 1.3x"]["note"].startswith("6 of 6 cases")
    assert rows["blas citation spmm-by-columns 128"]["status"] == "passed"


def test_without_a_gpu_everything_is_skipped(run):
    result = run("absent")
    assert (result.returncode, set(result.statuses.values())) == (1, {"skipped"})


def test_the_emulator_passes_nothing(run):
    result = run("emulated")
    assert (result.returncode, set(result.statuses.values())) == (1, {"rehearsed", "skipped"})
    assert "NOT GPU FIGURES" in result.stdout


def test_a_failure_stops_nothing_else(run):
    wrong = "cuSPARSE-errs-100 torch-errs-100"
    result = run(f"test-fails overrun nearhop-crashes-64 nearhop-throws-16 {wrong}")
    assert result.returncode == 1
    assert "gpu: Suite.Test" in result.rows["tests"]["note"]
    assert "Invalid __global__ read" in result.rows["memcheck"]["note"]
    statuses = [result.statuses[f"spmm citation {width}"] for width in (64, 16, 100, 40, 256)]
    assert statuses == ["FAILED"] * 3 + ["passed"] * 2
    assert result.statuses["mean of spmm, target 1.3x"] == "MISSED"


def test_a_peer_that_fails_is_left_out_and_named(run):
    result = run("cuSPARSE-crashes-64 torch-throws-16 cuSPARSE-throws-16", "spmm")
    assert result.returncode == 0
    assert result.rows["spmm citation 64"]["note"] == "without cuSPARSE"
    assert result.statuses["spmm citation 16"] == "no peer"
    assert result.rows["spmm citation 128"]["figures"]["peer_name"] == "cuSPARSE"


def test_the_deadline_ends_a_hang_and_keeps_what_was_measured(run, tmp_path):
    start = time.monotonic()
    result = run("nearhop-hangs-16", "spmm", seconds=4)
    assert time.monotonic() - start < 20
    assert result.statuses["spmm citation 128"] == "passed"
    assert {result.statuses[f"spmm citation {width}"] for width in (16, 256)} == {"no time"}
    assert has_ended(tmp_path / "pid")


def test_a_test_that_hangs_fails_but_a_slow_sanitizer_does_not(run, tmp_path):
    result = run("test-hangs", "tests", seconds=4)
    assert result.statuses["tests"] == "FAILED"
    assert "gpu stopped at Suite.Test" in result.rows["tests"]["note"]
    result = run("slow", "sanitizer", seconds=5)
    assert (result.statuses["initcheck"], result.statuses["racecheck"]) == ("passed", "no time")
    assert has_ended(tmp_path / "pid")


def test_a_sanitizer_that_refuses_the_device_is_skipped(run):
    assert run("unsupported", "sanitizer").statuses["memcheck"] == "skipped"
