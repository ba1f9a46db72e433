"""Fixtures that every folder's tests share."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support.ranks import Ranks
from support.skips import pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GEMMTUNE_BUILD_DIR", ROOT / "build"))
CLI = BUILD / "bin" / "gemmtune"

# Under tools/sanitize, only Python gets the preloaded runtime and the excuse for leaks.
if launcher := os.environ.pop("SANITIZED_PYTHON", None):
    sys.executable = launcher
    del os.environ["LD_PRELOAD"], os.environ["LSAN_OPTIONS"]


def clean_environment(cache_home):
    """The process's environment without the user's settings, and with the default database under `cache_home`."""
    kept = ("GEMMTUNE_NVRTC", "GEMMTUNE_LIBRARY")
    environment = {k: v for k, v in os.environ.items() if k in kept or not k.startswith("GEMMTUNE_")}
    return {**environment, "XDG_CACHE_HOME": str(cache_home)}


@dataclass
class Cli:
    """Runs `gemmtune ARGUMENTS...` and checks its exit status, unless `status` is None."""

    environment: dict
    emulation: list = field(default_factory=list)

    def on(self, device, *flags):
        """The same runner under `gemmtune emulate --device DEVICE FLAGS...`."""
        return Cli(self.environment, [CLI, "emulate", "--device", device, *flags, "--"])

    def words(self, *command):
        return [str(word) for word in (*self.emulation, *command)]

    def run(self, *command, status=0, env=None, timeout=600, **options):
        """Runs any program, under the emulator if this runner came from `on`."""
        environment = {**self.environment, **{name: str(value) for name, value in (env or {}).items()}}
        done = subprocess.run(
            self.words(*command), env=environment, capture_output=True, text=True, timeout=timeout, **options
        )
        assert status in (None, done.returncode), f"{done.args} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def __call__(self, *arguments, **options):
        return self.run(CLI, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def db(tmp_path, kernel_cache):
    """A database with no records, whose binaries are shared by the whole run. Not for counting compiles."""
    folder = tmp_path / "db"
    folder.mkdir()
    (folder / "kernels").symlink_to(kernel_cache)
    return folder


@pytest.fixture
def cli(tmp_path):
    return Cli(clean_environment(tmp_path / "cache"))


@pytest.fixture(scope="session")
def session_cli(tmp_path_factory):
    """`cli` for fixtures that outlive one test."""
    return Cli(clean_environment(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="module")
def ranks(session_cli, build):
    with contextlib.closing(Ranks(session_cli, build)) as started:
        yield started
