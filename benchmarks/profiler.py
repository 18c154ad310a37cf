"""Says where running workers spend their time, with Linux's perf."""

import os
import re
import signal
import subprocess
import tempfile
import time
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

SAMPLES_PER_SECOND = 5000
SHOWN = 4
SAMPLE = re.compile(r"\s*(?P<time>[\d.]+):\s+\w+ (?P<symbol>.*) \((?P<file>[^()]*)\)")
# Our code is listed by function, and all other code by where it comes from.
OURS = re.compile(r"/(_core\.[^/]*|sweep_worker|nearhop)$")
WAITING = "waiting threads"
OTHERS = {
    "kernel": "kernel",
    "libtbb|libgomp": WAITING,
    "torch|libc10": "torch",
    "numpy": "NumPy",
    "arrow|parquet": "Arrow",
    "python": "Python",
}


@cache
def place_of(symbol: str, file: str) -> str:
    if not OURS.search(file):
        named = (name for pattern, name in OTHERS.items() if re.search(pattern, file))
        return next(named, Path(file).name.split(".")[0])
    if symbol.startswith("_Z"):  # which c++filt could not read either
        return "nearhop"
    # A loop's body is a lambda, whose symbol holds the name of the function around it.
    plain = re.sub(r"\b(cpu|python|N_\w+)::|\(anonymous namespace\)::", "", symbol)
    found = re.findall(r"nearhop::(?:[a-z]\w*::)*(\w+(?:::[a-z_]\w*)?)", plain)
    names = [name for name in found if not re.match("parallel_|Task", name)]
    return str(names[0]).removesuffix("::operator") if names else re.split(r"[<(]", symbol)[0]


def demangled(symbols: Collection[str]) -> dict[str, str]:
    """perf gives up on the long names of nested lambdas."""
    command = ["c++filt", "--no-recurse-limit"]
    lines = "".join(f"{symbol}\n" for symbol in symbols)
    names = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout
    return dict(zip(symbols, names.splitlines(), strict=True))


def summary(places: Iterable[str]) -> str:
    counts = Counter(places)
    return ", ".join(f"{name} {n / counts.total():.0%}" for name, n in counts.most_common(SHOWN))


def loaded_libraries(pids: Iterable[int]) -> set[str]:
    maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in pids)
    return set(re.findall(r"/.*\.so\b", maps))


class Profiler:
    """perf takes long to start and to report, so one recording is switched on for each span."""

    # Whether each case that is slower than a peer runs again under perf.
    is_wanted = False

    def __init__(self, pids: Sequence[int]) -> None:
        self.pids = pids
        self.earlier: dict[str, str] = {}
        self.start()

    def start(self) -> None:
        self.libraries = loaded_libraries(self.pids)
        self.folder = tempfile.TemporaryDirectory()
        self.data = Path(self.folder.name, "perf.data")
        self.spans: dict[str, tuple[float, float]] = {}
        (orders_in, self.orders), (self.answers, answers_out) = os.pipe(), os.pipe()
        command = [
            *("perf", "record", "--quiet", "--no-buildid", "--event=cpu-clock", "--delay=-1"),
            *(f"--freq={SAMPLES_PER_SECOND}", "--clockid=monotonic", f"--output={self.data}"),
            f"--control=fd:{orders_in},{answers_out}",
            f"--pid={','.join(map(str, self.pids))}",
        ]
        self.perf = subprocess.Popen(command, pass_fds=(orders_in, answers_out))
        os.close(orders_in)
        os.close(answers_out)
        self.order("ping")

    def order(self, word: str) -> None:
        os.write(self.orders, f"{word}\n".encode())
        if not os.read(self.answers, 16):
            raise RuntimeError("perf has stopped")

    def watch(self, name: str, work: Callable[[], object]) -> None:
        # perf cannot name the code of a library that was loaded while it was off.
        if loaded_libraries(self.pids) != self.libraries:
            self.earlier = self.finish()
            self.start()
        self.order("enable")
        began = time.monotonic()
        work()
        self.spans[name] = began, time.monotonic()
        self.order("disable")

    def finish(self) -> dict[str, str]:
        """The largest shares of each span."""
        self.perf.send_signal(signal.SIGINT)
        self.perf.wait()
        os.close(self.orders)
        os.close(self.answers)
        with self.folder:
            script = [
                "perf",
                "script",
                "--no-demangle",
                f"--input={self.data}",
                "--fields=time,ip,sym,dso",
            ]
            report = subprocess.run(script, capture_output=True, text=True, check=bool(self.spans))
        samples = [found for found in map(SAMPLE.match, report.stdout.splitlines()) if found]
        times = [float(sample["time"]) for sample in samples]
        names = demangled({sample["symbol"] for sample in samples})
        return self.earlier | {
            name: summary(
                place_of(names[sample["symbol"]], sample["file"])
                for sample in samples[bisect(times, began) : bisect(times, ended)]
            )
            for name, (began, ended) in self.spans.items()
        }
