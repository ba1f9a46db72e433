"""pip installs, in fresh environments outside the checkout. Without ccache, each build compiles the whole project."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.notices import missing_notices


def pip(cli, python, tmp_path, *arguments):
    """The settings give the compiler the command lines of tools/check, whose results ccache already has."""
    settings = {"TMPDIR": tmp_path, "SKBUILD_BUILD_DIR": "build", "CCACHE_BASEDIR": tmp_path, "CC": "cc", "CXX": "c++"}
    if shutil.which("ccache"):
        settings["CMAKE_ARGS"] = "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DGEMMTUNE_WERROR=ON"
        settings["CCACHE_DIR"] = subprocess.check_output(["ccache", "-k", "cache_dir"], text=True).strip()
    cli.run(python, "-m", "pip", *arguments, env=settings, timeout=3600)


def install(cli, folder, *requirements):
    cli.run(sys.executable, "-m", "venv", folder)
    pip(cli, folder / "bin/python", folder.parent, "install", *requirements)
    return folder


def check_installation(cli, root, environment, tmp_path):
    gemmtune, python = environment / "bin/gemmtune", environment / "bin/python"
    elsewhere = {"cwd": tmp_path, "env": {"GEMMTUNE_LIBRARY": "", "GEMMTUNE_NVRTC": ""}}
    tuned = cli.run(gemmtune, "tune", "16x6144x4096", "--dtype", "bf16", "--device", "h100-sxm", "--json", **elsewhere)
    assert json.loads(tuned.stdout)["results"][0]["origin"] in ("predicted", "measured")
    found = cli.run(python, "-c", "import gemmtune; print(gemmtune.library_path())", **elsewhere).stdout
    assert found.startswith(str(environment))
    elsewhere["env"]["GEMMTUNE_EFFORT"] = "quick"
    example = shutil.copy(root / "examples/numpy_matmul.py", tmp_path)
    done = cli.run(gemmtune, "emulate", "--device", "h100-sxm", "--", python, example, **elsewhere)
    assert done.stdout.endswith("52800 of 52800 elements are right\n")


def test_the_built_wheel(cli, root, build, tmp_path):
    source = shutil.copytree(
        root, tmp_path / "source", ignore=shutil.ignore_patterns("build", "build-*", ".*", "__pycache__")
    )
    pip(cli, sys.executable, tmp_path, "wheel", "--no-deps", "-w", tmp_path, source)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("gemmtune-*-py3-none-linux_*.whl")
    expected = ["bin/gemmtune", "lib/libgemmtune.so", "lib/gemmtune/emulator/libcuda.so.1", "py.typed"]
    expected += [
        "lib/gemmtune-helper",
        "lib/gemmtune/python_capsule.so",
        "include/gemmtune/gemmtune.h",
        "include/gemmtune/gemmtune.hpp",
        "share/gemmtune/tuning_db/devices.json",
    ]
    assert {f"gemmtune/{name}" for name in expected} <= set(zipfile.ZipFile(wheel).namelist())
    environment = install(cli, tmp_path / "venv", f"{wheel}[cu13,numpy]")
    (package,) = environment.glob("lib/python*/site-packages/gemmtune")
    check_installation(cli, root, environment, tmp_path)
    assert missing_notices(build, package) == []


@pytest.mark.slow
def test_a_git_url(cli, root, tmp_path):
    """Installs the last commit."""
    check_installation(
        cli,
        root,
        install(cli, tmp_path / "venv", f"git+file://{root}", "numpy", "ml_dtypes", "nvidia-cuda-nvrtc"),
        tmp_path,
    )
