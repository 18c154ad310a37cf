import os
import shutil
from pathlib import Path

import pytest
from ranks_support import Mpirun

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def mpirun(cli):
    """Launches the command of NEARHOP_MPI_COMMAND, or of the mpi build."""
    alone = type(cli)()
    alone.path = os.environ.get("NEARHOP_MPI_COMMAND", str(ROOT / "build" / "mpi" / "nearhop"))
    if not (shutil.which("mpirun") and Path(alone.path).exists()):
        (pytest.fail if os.environ.get("NEARHOP_REQUIRE_PACKAGES") else pytest.skip)(
            "needs mpirun and the mpi build: ./run mpi"
        )
    return Mpirun(alone)


@pytest.fixture(autouse=True)
def _end_jobs():
    yield
    Mpirun.end_all()
