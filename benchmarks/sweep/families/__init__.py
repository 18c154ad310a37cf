"""One module for each table of the sweep. Each has FEATURES, and the LIBRARIES that take part."""

import importlib
import pkgutil
from types import ModuleType

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
