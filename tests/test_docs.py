"""Runs the Python examples of the README and the docs.

A page's blocks run in order, in one namespace and an empty folder. A block that cannot run has the
line `<!-- not run: WHY -->` before it.
"""

import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(
    r"^(?P<excuse> *<!-- not run: .+ -->\n+)? *```python\n(?P<code>(?s:.*?))^ *```", re.M
)


def examples(text):
    """Each is padded with blank lines, so that a traceback points at the page's own line."""
    return [
        "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
        for block in BLOCK.finditer(text)
        if not block["excuse"]
    ]


PAGES = {
    str(page.relative_to(ROOT)): blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := examples(page.read_text()))
}


def test_examples_are_found():
    text = "```python\na\n```\n<!-- not run: no GPU -->\n```python\nb\n```\n  ```python\n  c\n  ```"
    assert examples(text) == ["\na\n", "\n" * 8 + "c\n"]
    assert "docs/python.md" in PAGES


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    # A real module, since pickle and PyG look classes up through sys.modules.
    module = types.ModuleType(re.sub(r"\W", "_", page))
    module.__file__ = str(ROOT / page)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    for code in PAGES[page]:
        exec(compile(code, module.__file__, "exec"), vars(module))
