"""Starts jobs under Open MPI's mpirun, on however few cores, and reads what they write."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import ClassVar

TIMEOUT = 120
OPTIONS = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
SETTINGS = {
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Naming the transports saves a search for network cards at every start.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
}


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)
    return result


def children(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for listed in threads for child in listed.read_text().split()]


class Job:
    """A running mpirun."""

    def __init__(self, command, size, env=None, **options):
        self.size = size
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name, name) for name in ("out", "err"))
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                # Two mpiruns would race to make one session folder.
                env={**os.environ, **SETTINGS, "TMPDIR": self._folder.name, **(env or {})},
                **options,
            )

    def _ranks(self):
        found = {}
        for pid in children(self.process.pid):
            for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                if entry.startswith(b"OMPI_COMM_WORLD_RANK="):
                    found[int(entry.partition(b"=")[2])] = pid
        return [found[rank] for rank in sorted(found)]

    def pids(self):
        """Of the ranks, in their order, once all have started."""
        wait_until(lambda: len(self._ranks()) == self.size, "the ranks to start")
        return self._ranks()

    def wait_for(self, text):
        """Until standard error holds it."""
        wait_until(lambda: self.process.poll() is not None or text in self._stderr(), repr(text))
        assert text in self._stderr(), self._stderr()

    def _stderr(self):
        return self._err.read_text(errors="replace")

    def finish(self, timeout=TIMEOUT):
        status = self.process.wait(timeout)
        return subprocess.CompletedProcess(
            self.process.args, status, self._out.read_text(), self._stderr()
        )

    def end(self):
        if self.process.poll() is None:
            with contextlib.suppress(OSError):
                for pid in children(self.process.pid):
                    os.kill(pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()
        self._folder.cleanup()


class Mpirun:
    """As the `cli` fixture, with the number of ranks first. `alone` needs no mpirun."""

    _jobs: ClassVar[list[Job]] = []

    def __init__(self, alone):
        self.alone = alone

    def launch(self, size, command, **options):
        """Any command line that starts `size` ranks. The job is ended with the test."""
        self._jobs.append(Job(command, size, **options))
        return self._jobs[-1]

    def start(self, size, *arguments, program=None, **options):
        command = ["mpirun", *OPTIONS, "-n", size, program or self.alone.path, *arguments]
        return self.launch(size, command, **options)

    def run(self, size, *arguments, **options):
        return self.start(size, *arguments, **options).finish()

    def json(self, size, *arguments, **options):
        result = self.run(size, *arguments, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def error(self, size, *arguments, status=2, **options):
        return the_error(self.run(size, *arguments, **options), status)

    @classmethod
    def end_all(cls):
        while cls._jobs:
            cls._jobs.pop().end()


def the_error(result, status):
    """The one line of error with which a job must have failed. mpirun adds its own."""
    lines = [line for line in result.stderr.splitlines() if "nearhop: error: " in line]
    assert (result.returncode, result.stdout, len(lines)) == (status, "", 1), result.stderr
    return lines[0]


def write_partition(path, parts):
    """For --partition: the part of each node."""
    path.write_text("".join(f"{part}\n" for part in parts))
    return path


def shards_of(output):
    """The files that an output's manifest lists, in the order of their ranks."""
    manifest = json.loads(Path(f"{output}.manifest.json").read_text())
    return [Path(output).parent / shard["path"] for shard in manifest["shards"]]
