"""Adds the licences of the Debian packages whose code a wheel holds, and pybind11's.

Usage: add_licenses.py WHEEL PACKAGE...

auditwheel lists the libraries that it has copied in. Name the packages that were compiled in.
"""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def copy_license(package: str, folder: Path) -> None:
    notice = Path("/usr/share/doc", package, "copyright")
    shutil.copyfile(notice, folder / package)
    # Debian keeps one copy of each common licence, and only points to it.
    for common in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text()):
        shutil.copy(common, folder)


def main() -> None:
    wheel, *packages = sys.argv[1:]
    tool = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([*tool, "unpack", wheel, "--dest", scratch], check=True)
        [info] = Path(scratch).glob("*/*.dist-info")
        bill = json.loads((info / "sboms" / "auditwheel.cdx.json").read_text())
        packages += [part["name"] for part in bill["components"] if "pkg:deb/" in part["purl"]]
        folder = info / "licenses" / "third-party"
        folder.mkdir(parents=True)
        for package in packages:
            copy_license(package, folder)
        for file in importlib.metadata.files("pybind11") or []:
            if file.name == "LICENSE":
                shutil.copyfile(str(file.locate()), folder / "pybind11")
        subprocess.run([*tool, "pack", info.parent, "--dest-dir", Path(wheel).parent], check=True)


if __name__ == "__main__":
    main()
