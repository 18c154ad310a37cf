"""Starts the processes that are timed, and keeps them out of each other's way."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

# Keeps freed memory, on huge pages. It nearly doubles the speed of the peers. nearhop has a pool
# of its own, but its torch inputs should lie on the same kind of pages as theirs.
WARM_ALLOCATOR = (
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=20000000000"
)


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def peak_bytes(process: subprocess.Popen[str]) -> int:
    """Waits for the process to end, and returns its largest resident size."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage.ru_maxrss * 1024


def measured(command: Sequence[str]) -> tuple[dict[str, Any], int]:
    """The command's report, and its peak memory."""
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    assert process.stdout
    output = process.stdout.read()
    peak = peak_bytes(process)
    return json.loads(output), peak


class WorkerProcess:
    """A worker.py that is stopped between requests, so that its idle threads cannot spin.

    In place of a Python, a Path names a program that takes the same requests.
    """

    def __init__(
        self,
        python: str | Path,
        library: str,
        threads: int,
        warm: bool = True,
        module: str = "worker",
        variables: Mapping[str, str] | None = None,
    ) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        environment |= {
            "OMP_NUM_THREADS": str(threads),
            "DGLBACKEND": "pytorch",
            **(variables or {}),
        }
        paths = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if warm:
            environment["GLIBC_TUNABLES"] = WARM_ALLOCATOR
        self.library = library
        script = [] if isinstance(python, Path) else ["-m", module]
        self.process = subprocess.Popen(
            [python, *script, library, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            text=True,
        )

    def ask(self, *request: Any) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise RuntimeError(f"the {self.library} worker failed at {request}")
        self.stop()
        return json.loads(reply)

    def stop(self) -> None:
        """Until it has stopped it holds cores, and the next worker's threads would wake on one."""
        self.process.send_signal(signal.SIGSTOP)
        flags = os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG
        # Not for ever, since the shell's job control may have continued it.
        deadline = time.monotonic() + 0.1
        while not os.waitid(os.P_PID, self.process.pid, flags) and time.monotonic() < deadline:
            time.sleep(0.0001)

    def finish(self) -> int:
        """Ends the worker, and returns its peak memory in bytes."""
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        self.process.stdin.close()
        return peak_bytes(self.process)

    def __enter__(self) -> "WorkerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def started_workers(pythons: dict[str, str], threads: int) -> Iterator[list[WorkerProcess]]:
    """One for each library, in its own Python."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(WorkerProcess(python, library, threads))
            for library, python in pythons.items()
        ]
