"""`nearhop embed` on several ranks, after one of them has failed."""

import os
import shutil
import signal

import numpy as np
import pytest
from embed_support import random_pairs
from ranks_support import shards_of, wait_until, write_partition


@pytest.fixture
def job(tmp_path):
    np.savez(tmp_path / "edges.npz", edge_index=random_pairs(400, 1600).T)
    return ("embed", tmp_path / "edges.npz", "-o", tmp_path / "out.npz", "--dim=8")


def test_ranks_resume_from_the_last_step_that_all_have_saved(mpirun, job, tmp_path):
    fresh = mpirun.json(2, *job)
    shards = {path: path.read_bytes() for path in shards_of(tmp_path / "out.npz")}
    # A folder stands where the second rank would save its rows of step 5.
    scratch = tmp_path / "out.npz.scratch"
    obstacle = scratch / "saved-1-5.matrix"
    (obstacle / "in the way").mkdir(parents=True)
    (scratch / "lock").touch()
    assert obstacle.name in mpirun.error(2, *job, "--checkpoint-every=0", status=1)
    assert np.load(scratch / "checkpoint.npz")["steps"] == [4]
    assert {path: path.read_bytes() for path in shards_of(tmp_path / "out.npz")} == shards
    shutil.rmtree(obstacle)

    assert "number of ranks changed from 2 to 3" in mpirun.error(3, *job)
    assert "number of ranks changed from 2 to 1" in mpirun.alone.error(*job)
    # Twice, since a run that is refused has by then saved its input again.
    parts = write_partition(tmp_path / "parts", np.resize([0, 1], 400))
    for _ in range(2):
        assert "partition changed" in mpirun.error(2, *job, "--partition", parts)
    resumed = mpirun.json(2, *job)
    assert resumed["resumed"]
    assert resumed["output"] == fresh["output"]
    assert resumed["ranks"]["bytes_sent"] < fresh["ranks"]["bytes_sent"]
    assert not scratch.exists()


def test_a_killed_rank_ends_the_job_which_then_resumes(mpirun, job, tmp_path):
    job = (*job, "--method=cleora", "--iterations=300")
    checkpoint = tmp_path / "out.npz.scratch" / "checkpoint.npz"
    running = mpirun.start(3, *job, "--checkpoint-every=0")
    wait_until(lambda: checkpoint.exists() and np.load(checkpoint)["steps"][0] > 3, "a checkpoint")
    os.kill(running.pids()[2], signal.SIGKILL)
    assert running.finish().returncode != 0
    assert not (tmp_path / "out.npz.manifest.json").exists()

    resumed = mpirun.json(3, *job)
    assert resumed["resumed"]
    assert resumed["output"] == mpirun.json(3, *job)["output"]
