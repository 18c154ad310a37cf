import importlib
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# ./run installs every package that the tests use, so there a missing one is a fault.
if os.environ.get("NEARHOP_REQUIRE_PACKAGES"):
    pytest.importorskip = lambda name, *_, **__: importlib.import_module(name)


class Command:
    """The nearhop command, from NEARHOP_COMMAND or the release build."""

    path = os.environ.get("NEARHOP_COMMAND", str(ROOT / "build" / "release" / "nearhop"))

    def run(self, *arguments, **options):
        command = [self.path, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    def json(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def error(self, *arguments, status=2, **options):
        """The one line of error with which the command must fail."""
        result = self.run(*arguments, **options)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        assert result.stderr.count("nearhop: error:") == 1
        last_line = result.stderr.splitlines()[-1]
        assert last_line.startswith("nearhop: error: ")
        return last_line


@pytest.fixture(scope="session")
def cli():
    return Command()


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("NEARHOP_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no public data in {folder}; set NEARHOP_DATA")
    return folder
