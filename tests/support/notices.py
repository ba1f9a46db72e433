"""Finds whose code the shipped binaries contain by asking the build and dpkg, and not the list in CMake's files."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

SHIPPED = ["gemmtune", *(f"gemmtune_{name}" for name in ("cli", "helper", "emulator", "preload", "capsule"))]
# Their headers only declare what the host's own libraries define.
SYSTEM_INTERFACES = re.compile(r"libc6-dev|linux-libc-dev|cuda-.*|nvidia-cuda-.*")


def ninja(build: Path, *arguments: str) -> list[str]:
    if not (build / "build.ninja").exists():
        pytest.skip("needs a build by Ninja")
    return subprocess.check_output(["ninja", "-C", build, "-t", *arguments], text=True).split()


def archives(build: Path) -> set[Path]:
    """The static libraries on the link lines."""
    return {Path(word) for word in ninja(build, "commands", *SHIPPED) if word.endswith(".a")}


def packages(build: Path) -> set[str]:
    """Debian's packages that own a header or an archive of the shipped binaries."""
    if not shutil.which("dpkg-query"):
        pytest.skip("needs dpkg")
    objects = {word for word in ninja(build, "commands", *SHIPPED) if word.endswith(".o")}
    used = {word for word in ninja(build, "deps", *objects) if word.startswith("/usr/")}
    files = {path.resolve() for path in (*map(Path, used), *archives(build)) if path.is_absolute()}
    owners = subprocess.run(["dpkg-query", "--search", *files], capture_output=True, text=True, check=False).stdout
    return {name for name in re.findall(r"^[^:, ]+", owners, re.MULTILINE) if not SYSTEM_INTERFACES.fullmatch(name)}


def missing_notices(build: Path, prefix: Path) -> list[str]:
    """The packages whose notice the installed tree lacks."""
    shipped = {path.read_bytes() for path in prefix.glob("share/gemmtune/notices/*/*")}
    return sorted(
        name for name in packages(build) if Path("/usr/share/doc", name, "copyright").read_bytes() not in shipped
    )
