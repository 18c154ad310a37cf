"""Includes run one way, vendors and types stand in one place, public headers need no library."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
MAY_USE = {
    "engine": set(),
    "graph": {"engine"},
    "ops": {"engine", "graph"},
    "datasets": {"engine", "graph"},
    "models": {"engine", "graph", "ops"},
    "jobs": {"engine", "graph", "ops", "datasets", "models"},
}


def includes(path):
    return re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_those_below_it(folder):
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp", ".cu")]
    assert sources
    for path in sources:
        used = {name.split("/")[1] for name in includes(path) if name.startswith("nearhop/")}
        assert used <= MAY_USE[folder] | {folder}, path


def test_only_the_portability_layer_and_the_blas_wrapper_name_a_vendor():
    vendor_name = re.compile(
        r"\b(cuda|hip|cublas)[A-Z_]\w*[( ]|\b(cub|rocprim)::|__(CUDA|HIP)|__shfl"
    )
    naming = {
        path.relative_to(ROOT)
        for folder in MAY_USE
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".h", ".cpp", ".cu")
        and vendor_name.search(re.sub(r"//.*", "", path.read_text()))
    }
    assert {path for path in naming if path.parent != Path("engine/gpu")} == {
        Path("ops/matmul/blas.cu")
    }


def test_one_file_includes_mpi():
    folders = (*MAY_USE, "cli", "bindings")
    sources = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    sources = (path for path in sources if path.suffix in (".h", ".cpp", ".cu"))
    assert [path for path in sources if "mpi.h" in includes(path)] == [ROOT / "jobs/ranks/mpi.cpp"]


def test_public_headers_need_only_the_standard_library():
    seen, waiting = set(), ["nearhop/nearhop.h"]
    while waiting:
        name = waiting.pop()
        if name.startswith("nearhop/") and name not in seen:
            waiting += includes(ROOT / name.removeprefix("nearhop/"))
        seen.add(name)
    assert "nearhop/engine/tensor.h" in seen
    assert {name for name in seen if "." in name and not name.startswith("nearhop/")} == set()


def types_in(text):
    """The qualified names of the types that other files could see. It relies on clang-format."""
    scope = []
    for line in text.splitlines():
        if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            scope.append(opened[1])
        elif line.startswith("}  // namespace"):
            scope.pop()
        elif all(scope) and (found := re.match(r"(?:struct|class) (\w+)(?: final)? [{:]", line)):
            yield "::".join([*scope, found[1]])


def test_no_two_files_define_a_type_of_one_name():
    """The linker would keep one of their destructors for both, and say nothing."""
    files = defaultdict(set)
    for folder in (*MAY_USE, "cli", "bindings"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cpp", ".cu"):
                for name in types_in(path.read_text()):
                    files[name].add(str(path.relative_to(ROOT)))
    assert files["nearhop::Tensor"] == {"engine/tensor.h"}
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
