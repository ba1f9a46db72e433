"""`cmake --install`, and programs built against what it installs, after the tree has been moved."""

import shutil
import sys

import pytest

from support.notices import archives, missing_notices

RIGHT = "elements are right"


@pytest.fixture(scope="module")
def prefix(session_cli, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    session_cli.run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def emulate(cli, prefix, db):
    def run(*command):
        environment = {"GEMMTUNE_DB": db, "GEMMTUNE_ON_MISS": "predict", "VIRTUAL_ENV": sys.prefix}
        return cli.run(
            prefix / "bin/gemmtune", "emulate", "--device", "h100-sxm", "--", *command, env=environment
        ).stdout

    return run


def test_find_package(cli, root, prefix, emulate, tmp_path):
    project = shutil.copytree(root / "examples", tmp_path / "project")
    cli.run("cmake", "-S", project, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    cli.run("cmake", "--build", tmp_path / "build")
    for program in ("example_sgemm", "example_linear_layer"):
        assert str(prefix) in cli.run("ldd", tmp_path / "build" / program).stdout
        assert RIGHT in emulate(tmp_path / "build" / program)


def test_pkg_config(cli, root, prefix, emulate, tmp_path):
    shutil.copy(root / "examples/sgemm.c", tmp_path)
    line = "cc -std=c99 -Wall -Wextra -pedantic -Werror sgemm.c $(pkg-config --cflags --libs gemmtune) -o sgemm"
    cli.run("sh", "-c", line, cwd=tmp_path, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    assert RIGHT in emulate(tmp_path / "sgemm")
    assert "[libgemmtune.so.1]" in cli.run("readelf", "-d", tmp_path / "sgemm").stdout


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_pkg_config_under_nvcc(cli, root, prefix, emulate, tmp_path):
    shutil.copy(root / "examples/sgemm.c", tmp_path)
    line = "nvcc sgemm.c $(pkg-config --cflags --libs gemmtune) -o sgemm"
    cli.run("sh", "-c", line, cwd=tmp_path, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    assert RIGHT in emulate(tmp_path / "sgemm")


def test_the_moved_command_and_library_find_their_helper(cli, prefix, db):
    settings = {"GEMMTUNE_DB": db, "GEMMTUNE_LOG": "debug", "VIRTUAL_ENV": sys.prefix}
    settings["GEMMTUNE_LIBRARY"] = prefix / "lib/libgemmtune.so"
    in_python = "import gemmtune; gemmtune.tune(2, 8, 64, device='a10', effort='quick')"
    for command in (
        (prefix / "bin/gemmtune", "tune", "1x8x64", "--device", "a10", "--effort", "quick"),
        (sys.executable, "-c", in_python),
    ):
        log = cli.run(*command, env=settings).stderr
        assert "compiling with NVRTC" in log
        assert "compiling in this process" not in log


def test_the_emulator_is_not_where_the_loader_would_find_it(prefix):
    assert [str(path.relative_to(prefix)) for path in prefix.rglob("libcuda*")] == [
        "lib/gemmtune/emulator/libcuda.so.1"
    ]


def test_the_shipped_database_is_installed(root, prefix):
    installed = prefix / "share/gemmtune/tuning_db"
    assert sorted(path.name for path in installed.iterdir()) == sorted(path.name for path in root.glob("tuning_db/*"))


def test_all_code_of_others_has_its_notice(build, prefix, tmp_path):
    assert missing_notices(build, prefix) == []
    shutil.copytree(prefix / "share", tmp_path / "share", ignore=shutil.ignore_patterns("fmt", "cli11"))
    assert missing_notices(build, tmp_path) == ["libcli11-dev", "libfmt-dev"]


def test_no_archive_of_another_project_is_linked_in(build):
    """The compiler adds its own runtime unnamed. Any other archive needs its licence read, and a notice."""
    assert {path.name for path in archives(build)} == {"libgemmtune_core.a", "libgemmtune_commands.a"}
