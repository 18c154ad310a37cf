"""How a job of several ranks starts, refuses and ends."""

import os
import signal
from pathlib import Path

import pytest
from embed_support import random_pairs, write_edges
from ranks_support import shards_of, the_error, wait_until

CPP_TESTS = Path("tests", "nearhop_tests")


@pytest.fixture(scope="module")
def data(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "graph.npz"
    cli.json("generate", "-o", path, "--nodes", 500, "--features", 8, "--classes", 3)
    return path


@pytest.mark.parametrize("size", [2, 3, 4])
def test_the_collectives_and_the_step_pass_their_tests_over_mpi(mpirun, size):
    program = Path(mpirun.alone.path).parent / CPP_TESTS
    result = mpirun.run(size, "--gtest_filter=OnRanks.*", "--gtest_color=no", program=program)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("[  PASSED  ]") == size
    assert "[  PASSED  ] 0" not in result.stdout


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_build_without_mpi_refuses_to_be_one_of_several(cli, data, tmp_path, variable):
    model = tmp_path / "model.safetensors"
    env = {**os.environ, variable: "3"}
    assert "one of 3 ranks, but built without MPI" in cli.error("train", data, "-o", model, env=env)
    assert not model.exists()


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"},  # an sbatch script
        {"SLURM_STEP_NUM_TASKS": "2", "OMPI_COMM_WORLD_SIZE": "1"},  # mpirun -n 1 inside Slurm
        {"PMI_SIZE": "4", "NEARHOP_ALONE": "1"},
    ],
)
def test_a_single_process_is_not_taken_for_a_rank(cli, data, variables):
    assert cli.run("info", data, env={**os.environ, **variables}).returncode == 0


def test_mpirun_cannot_make_a_build_without_mpi_write(cli, mpirun, tmp_path):
    error = mpirun.error(3, "generate", "-o", tmp_path / "graph.npz", program=cli.path)
    assert "built without MPI" in error
    assert not list(tmp_path.iterdir())


def test_a_single_process_never_starts_mpi(mpirun, data):
    unusable = {**os.environ, "OMPI_MCA_pml": "absent"}
    assert mpirun.alone.run("info", data, env=unusable).returncode == 0


def test_other_commands_and_bad_flags_are_refused_once(mpirun, tmp_path):
    error = mpirun.error(3, "generate", "-o", tmp_path / "graph.npz")
    assert "'generate' runs as one process, but was started as 3 ranks" in error
    assert not list(tmp_path.iterdir())
    assert "DATA is required" in mpirun.error(3, "train")


def test_only_the_first_rank_prints(mpirun):
    assert mpirun.run(2, "--version").stdout.count("nearhop") == 1


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.fixture
def training(mpirun, data, tmp_path):
    """Starts three ranks that would train for days."""

    def start(**options):
        forever = ("--epochs", 10**9, "--patience", 0)
        job = mpirun.start(3, "train", data, *forever, "-o", tmp_path / "model", **options)
        job.wait_for("settings:")
        return job, job.pids()

    return start


def assert_all_gone(pids, folder):
    wait_until(lambda: not any(map(is_alive, pids)), "the ranks to end")
    assert not list(folder.iterdir())


def test_a_killed_rank_ends_the_job(training, tmp_path):
    job, pids = training()
    os.kill(pids[1], signal.SIGKILL)
    result = job.finish()
    assert "one of its ranks has died" in the_error(result, 128 + signal.SIGKILL)
    assert "rank 1" in result.stderr
    assert_all_gone(pids, tmp_path)


def test_ctrl_c_ends_the_job(training, tmp_path):
    job, pids = training()
    job.process.send_signal(signal.SIGINT)
    assert "the job was interrupted" in the_error(job.finish(), 1)
    assert_all_gone(pids, tmp_path)


def test_a_rank_that_stops_answering_ends_the_job(training, tmp_path):
    job, pids = training(env={"NEARHOP_RANK_TIMEOUT": "2"})
    os.kill(pids[1], signal.SIGSTOP)
    assert "rank 1: no answer for 2 seconds" in the_error(job.finish(), 1)
    assert_all_gone(pids, tmp_path)


def test_a_full_disk_on_one_rank_leaves_the_older_output(mpirun, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(20_000, 40_000))
    output = tmp_path / "vectors.npz"
    embed = ("embed", edges, "-o", output, "--method", "fastrp", "--dim", 16)
    mpirun.json(3, *embed)
    files = [Path(f"{output}.manifest.json"), *shards_of(output)]
    before = [path.read_bytes() for path in files]

    # Shared memory is a file too, so these ranks talk over TCP.
    limited = '[ "$OMPI_COMM_WORLD_RANK" = 2 ] && ulimit -f 100; exec "$0" "$@"'
    env = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    command = ("-c", limited, mpirun.alone.path, *embed, "--seed", 1)
    assert "(on rank 2)" in mpirun.error(3, *command, program="sh", status=1, env=env)
    assert [path.read_bytes() for path in files] == before
