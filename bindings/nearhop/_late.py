"""Imports the torch bridge when it is first asked for.

An import statement in a function would take a quarter of a microsecond at each call, and a global
that is tested for None would change under the guards of torch.compile.
"""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "torch_bridge":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = globals()[name] = importlib.import_module("._torch", __package__)
    return module
