"""The run on a card, rehearsed on the emulator from a pack that has been moved."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time

import pytest

pytestmark = pytest.mark.unsanitized  # Such binaries are too large for a pack.

# Neither tool can work on the emulator, so these keep their flags and run the target.
TOOL = """#!{python}
import pathlib, subprocess, sys
flags = [word for word in sys.argv[1:] if word.startswith("--")]
target = sys.argv[1 + next((at for at, word in enumerate(sys.argv[1:]) if not word.startswith("--")), len(flags)):]
status = subprocess.run(target).returncode if target else 0
for flag in flags:
    if flag.startswith("--export="):
        pathlib.Path(flag.partition("=")[2]).write_text("report")
print({text!r})
sys.exit(status or {status})
"""


@pytest.fixture(scope="module")
def pack_with(session_cli, root, build):
    def run(*arguments, **options):
        return session_cli.run(root / "tools/bench/pack", "--build", build, "--no-build", *arguments, **options)

    return run


@pytest.fixture(scope="module")
def pack(pack_with, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    (folder / "my shapes.csv").write_text("m,n,k\n33,64,64\n")
    pack_with("--output", folder / "first", "--include", folder / "my shapes.csv")
    return (folder / "first").rename(folder / "moved here")


class Host:
    def __init__(self, cli, pack, folder, db):
        self.cli, self.pack, self.db = cli, pack, db
        self.out, self.tools = folder / "out", folder / "tools"
        self.tools.mkdir()

    def install(self, name, text, status=0):
        (self.tools / name).write_text(TOOL.format(python=sys.executable, text=text, status=status))
        (self.tools / name).chmod(0o755)

    def run(self, *arguments, emulator=(), env=None, status=0, python=sys.executable):
        command = (python, self.pack / "run", "--out", self.out, "--db", self.db, *arguments)
        environment = {"PATH": f"{self.tools}:{os.environ['PATH']}", "GEMMTUNE_EFFORT": "quick", **(env or {})}
        done = self.cli.on("h100-sxm", *emulator).run(*command, env=environment, status=status, timeout=1800)
        summary = (self.out / "summary.txt").read_text()
        assert done.stdout.endswith(summary)
        assert len(list(self.out.rglob("*"))) <= 8
        return {line.split()[0]: line for line in summary.splitlines() if line}


@pytest.fixture
def host(cli, pack, tmp_path, db):
    return Host(cli, pack, tmp_path, db)


def test_the_pack_is_small_ignored_and_self_contained(pack):
    files = [path for path in pack.rglob("*") if not path.is_dir()]
    assert sum(path.stat().st_size for path in files) < 40e6
    assert not any(path.is_symlink() for path in files)
    assert (pack / ".gitignore").read_text() == "*\n"
    assert any((pack / "share/gemmtune/notices/spdlog").iterdir())
    for program in ("bin/gemmtune", "bin/calibrate", "bin/kernels_test", "lib/libgemmtune.so.1", "lib/gemmtune-helper"):
        headers = subprocess.run(["objdump", "-p", pack / program], capture_output=True, text=True, check=True).stdout
        needed = {line.split()[1].split(".")[0] for line in headers.splitlines() if "NEEDED" in line}
        assert {name for name in needed if not name.startswith("ld-linux")} <= {"libc", "libm", "libstdc++", "libgcc_s"}


def test_pack_replaces_only_a_pack_and_keeps_its_limit(pack_with, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    assert "not an earlier pack" in pack_with("--output", tmp_path, status=2).stderr
    assert (tmp_path / "thesis.tex").exists()
    with open(tmp_path / "large", "wb") as large:
        large.truncate(41_000_000)
    assert "40 MB" in pack_with("--output", tmp_path / "pack", "--include", tmp_path / "large", status=2).stderr


def test_bench_and_profile_write_their_results(host, stand_in):
    host.install("ncu", "details of the kernel")
    shapes = host.pack / "extra/my shapes.csv"
    rows = host.run("--stages", "profile,bench", "--profile", "33x64x64 --dtype bf16", "--", shapes, env=stand_in)
    assert "passed" in rows["bench"]
    assert "1 compared with cuBLASLt" in rows["bench"]
    assert "not speeds" in rows["These"]
    assert "passed" in rows["profile"]
    assert "--clock-control=none" in (host.out / "log.txt").read_text()
    assert "details of the kernel" in (host.out / "log.txt").read_text()
    assert len(json.loads((host.out / "bench.json").read_text())["results"][0]["candidates"]) > 1
    with tarfile.open(host.out / "records.tar.gz") as archive:
        assert any(name.endswith(".json") for name in archive.getnames())


def test_an_unmodified_program_is_run_with_and_without_the_preload_library(host, build):
    if not (python := build / "torch/bin/python").exists():
        pytest.skip("tools/check installs PyTorch")
    rows = host.run("--stages", "programs", emulator=("--sms", 4), python=python)
    assert re.search("passed .* equal results from torch", rows["programs"])
    assert "rehearsed on the CPU, 0 of 0 calls taken" in rows["torch"]
    assert (host.out / "log.txt").read_text().count("no call to a GEMM of cuBLAS reached") == 3


def test_whole_layers_are_checked_against_pytorchs_and_timed(host, build):
    if not (python := build / "torch/bin/python").exists():
        pytest.skip("tools/check installs PyTorch")
    stages = "--stages", "weights,experts"
    rows = host.run(*stages, emulator=("--sms", 4), python=python, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert re.search("passed .* 8 of 8 layers run", rows["experts"])
    assert re.search("passed .* 2 of 2 layers run", rows["weights"])
    assert json.loads((host.out / "weights.json").read_text())["origin"] == "emulated"
    assert "not speeds" in rows["These"]
    report = json.loads((host.out / "experts.json").read_text())
    assert report["origin"] == "emulated"
    assert {(each["tokens"], each["routing"]) for each in report["results"]} == {
        (1, "uniform"),
        (1, "skewed"),
        (8, "uniform"),
        (8, "skewed"),
    }
    assert all(0 < each["error"] < 0.02 for each in report["results"])


def test_the_calibration_comes_first(host):
    rows = host.run("--stages", "bench,calibrate", "--", "--list", emulator=("--sms", 4))
    assert list(rows)[-2:] == ["calibrate", "bench"]
    assert "passed" in rows["calibrate"]
    assert json.loads((host.out / "calibration.json").read_text())["origin"] == "emulated"


@pytest.mark.parametrize(
    ("fault", "culprits"),
    [("hang:wgmma", " on hopper "), ("trap:multicast::cluster", " on hopper .*cluster_[mn]=[2-9]")],
    ids=["hang", "trap"],
)
def test_a_run_names_the_cases_that_hang_or_fault_and_reports_all_the_others(host, fault, culprits):
    shapes = ["128x128x128", "136x128x128", "144x128x128"]
    arguments = ("--quick", "--stages", "kernels,bench", "--seconds", 1500, "--", *shapes)
    impatient = {"GEMMTUNE_TEST_HANG_SECONDS": 1}
    rows = host.run(*arguments, emulator=("--sms", 4, "--fail", fault), env=impatient, status=1)
    summary, log = ((host.out / name).read_text() for name in ("summary.txt", "log.txt"))

    launched = re.findall(r"^launching (.*)", log, re.MULTILINE)
    failing = [name for name in launched if re.search(culprits, name)]
    assert 0 < len(failing) == len(set(failing)) < len(launched)
    assert re.search(rf"FAILED .* (\d+) of \1 cases run, {len(failing)} failed", rows["kernels"])
    assert all(f"FAILED: {name}: " in log for name in failing)
    assert all(name in summary for name in failing[:40])

    report = json.loads((host.out / "bench.json").read_text())
    assert "3 of 3 shapes run" in rows["bench"]
    assert all(result["time_us"] > 0 for result in report["results"])
    if fault == "hang:wgmma":
        # After two hangs, the family's cases wait until the others have run.
        others_end = max(index for index, name in enumerate(launched) if " on gemv " in name)
        assert len([name for name in launched[:others_end] if name in failing]) <= 2
        assert "FAILED" in rows["bench"]
        assert summary.count("failed: 128x128x128 bf16 nt on hopper ") == 2
        assert "hopper" in rows["dropped:"]


def test_a_suite_that_runs_no_case_has_not_passed(host):
    rows = host.run("--stages", "kernels", "--kernel-tests", "'the feature cases name*'", status=1)
    assert re.search("FAILED .* 0 of 0 cases run", rows["kernels"])


def test_a_hanging_stage_is_ended_and_the_next_one_runs(host):
    start = time.monotonic()
    arguments = ("--stages", "kernels,bench", "--deadline", "kernels=3", "--", "--list")
    patient = {"GEMMTUNE_TEST_HANG_SECONDS": 100}
    rows = host.run(*arguments, emulator=("--fail", "hang:.entry"), env=patient, status=1)
    assert re.search(r"TIMED OUT .* 0 of [1-9]\d* cases run, 0 failed; cut short", rows["kernels"])
    assert "passed" in rows["bench"]
    assert time.monotonic() - start < 60


@pytest.mark.parametrize(
    ("text", "status", "shown"),
    [("========= ERROR SUMMARY: 3 errors", 9, "FAILED"), ("========= Error: Device not supported", 9, "skipped")],
)
def test_the_sanitizers_verdict_reaches_the_table(host, text, status, shown):
    host.install("compute-sanitizer", text, status)
    rows = host.run("--stages", "sanitizer", "--kernel-tests=--list-tags", status=int(shown == "FAILED"))
    assert shown in rows["sanitizer"]


def test_the_full_size_tests_load_from_the_pack_and_wait_for_a_real_card(host):
    assert re.search(r"skipped .* \d\d skipped", host.run("--stages", "sizes")["sizes"])


def test_with_no_gpu_it_says_so_at_once(cli, pack, tmp_path):
    broken = cli.on("h100-sxm", "--fail", "cuInit=100")
    assert "cannot use a GPU" in broken.run(sys.executable, pack / "run", "--out", tmp_path / "out", status=1).stdout


def test_earlier_results_are_never_overwritten(cli, pack, tmp_path):
    (tmp_path / "bench.json").write_text("{}")
    assert "earlier run" in cli.run(sys.executable, pack / "run", "--out", tmp_path, status=2).stderr


@pytest.mark.slow
def test_every_stage_of_a_quick_run(host, stand_in):
    if shutil.which("nvidia-smi"):
        pytest.skip("the frameworks would find this machine's own GPU")
    host.install("ncu", "details")
    host.install("compute-sanitizer", "========= ERROR SUMMARY: 0 errors")
    stages = "calibrate,kernels,bench,sanitizer,profile,frameworks"
    deadlines = ("--seconds", 1500, "--deadline", "kernels=240", "--deadline", "sanitizer=400")
    rows = host.run("--quick", "--stages", stages, *deadlines, "--profile", "33x64x64", env=stand_in)
    assert [rows[stage].split()[1] for stage in stages.split(",")] == [*["passed"] * 5, "skipped"]
    report = json.loads((host.out / "bench.json").read_text())
    regimes = " ".join(each["regime"] for each in report["results"])
    assert regimes == "decode decode narrow mid large ragged frontier scaled gated weights experts"
    assert report["host"]["speedup"] > 0
