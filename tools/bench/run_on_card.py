#!/usr/bin/env python3
"""Tests, checks, times and profiles gemmtune on this host's GPU, each stage within a deadline."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PACK = Path(__file__).resolve().parent
CLI = str(PACK / "bin/gemmtune")
KERNEL_TESTS = str(PACK / "bin/kernels_test")
FULL_SIZE_TESTS = str(PACK / "tests/card/test_full_size.py")

DEFAULT_SECONDS, QUICK_SECONDS = 520, 80
PROBE_SECONDS = 30
# Small enough to be fetched from anywhere.
MAX_FILE_BYTES, MAX_COMMAND_LOG_BYTES = 15 << 20, 1 << 20
RESULT_FILES = ("summary.txt", "log.txt", "bench.json", "records.tar.gz", "profile.ncu-rep", "profile.txt")


@dataclass
class Outcome:
    status: str  # passed, FAILED, TIMED OUT or skipped
    detail: str = ""
    lines: list[str] = field(default_factory=list)  # for the final summary


@dataclass
class Finished:
    code: int | None  # None if its deadline ended it
    output: str

    def last_line(self, pattern: str = r"\S") -> str:
        return next((line.strip() for line in reversed(self.output.splitlines()) if re.search(pattern, line)), "")

    def outcome(self, detail: str = "") -> Outcome:
        status = "TIMED OUT" if self.code is None else "passed" if self.code == 0 else "FAILED"
        return Outcome(status, detail or self.last_line())


class Run:
    """What the stages share: the options, the log, and the deadline of the stage under way."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.out: Path = options.out
        self.deadline = 0.0
        self.environment = {
            **os.environ,
            "GEMMTUNE_DB": str(options.db),
            "GEMMTUNE_LOG": os.environ.get("GEMMTUNE_LOG", "warn"),
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *wheel_folders()])),
        }

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def command(self, *words: str, environment: dict[str, str] | None = None, share: float = 1) -> Finished:
        """Runs a program for at most `share` of the stage's remaining time. Its output reaches the log as it comes."""
        with open(self.out / "log.txt", "a+b", buffering=0) as log:
            log.write(f"\n$ {shlex.join(words)}\n".encode())
            start = log.tell()
            code = run_within(words, environment or self.environment, log.fileno(), share * self.seconds_left())
            end, kept = log.seek(0, os.SEEK_END), MAX_COMMAND_LOG_BYTES // 2
            if end - start > 2 * kept:
                log.seek(end - kept)
                tail = log.read()
                log.truncate(start + kept)
                log.write(b"\n[...]\n" + tail)
            log.seek(start)
            output = log.read().decode(errors="replace")
            log.write(b"[ended by its deadline]\n" if code is None else f"[exit status {code}]\n".encode())
        if code != 0:
            print(indented("\n".join(output.splitlines()[-15:])[-1500:]), flush=True)
        return Finished(code, output)

    def kernel_tests(self, *wrapper: str, share: float = 1) -> Finished:
        """The contract suite, told to start no new case late in its time."""
        environment = {**self.environment, "GEMMTUNE_TEST_SECONDS": str(max(int(0.5 * share * self.seconds_left()), 1))}
        return self.command(*wrapper, KERNEL_TESTS, *self.options.kernel_tests, environment=environment, share=share)


def run_within(words: tuple[str, ...], environment: dict[str, str], log: int, seconds: float) -> int | None:
    try:
        process = subprocess.Popen(
            words, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=os.setpgrp
        )
    except OSError as error:
        os.write(log, f"{error}\n".encode())
        return 127
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # Its workers go with it. One that is stuck in the driver may outlast the signal, and is left behind.
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(2)


def wheel_folders() -> list[str]:
    """Where this Python's NVIDIA wheels keep NVRTC and cuBLASLt, for a host with no toolkit."""
    parts = ("cu13", "cuda_nvrtc", "cublas")
    return [str(path) for site in sys.path for part in parts if (path := Path(site, "nvidia", part, "lib")).is_dir()]


def cuda_tool(name: str) -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    nsight = sorted(Path("/opt/nvidia/nsight-compute").glob("*"), reverse=True)
    return shutil.which(name, path=os.pathsep.join(map(str, [*os.get_exec_path(), toolkit, *nsight])))


def indented(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def kernels(run: Run) -> Outcome:
    """The contract suite: every kernel against an independent reference."""
    finished = run.kernel_tests()
    return finished.outcome(finished.last_line(r"All tests passed|^test cases:"))


def bench(run: Run) -> Outcome:
    """The suite, or the chosen problems, against cuBLASLt."""
    arguments = run.options.bench or (["--quick"] if run.options.quick else [])
    # It stops by itself a little early, and so prints what it has.
    budget_ms = max(int(1000 * run.seconds_left() * 0.96) - 1000, 1)
    defaults = {"--total-budget-ms": budget_ms, "--hang-timeout-s": 40 if run.options.quick else 60}
    given = {word.split("=")[0] for word in arguments}
    flags = [f"{flag}={value}" for flag, value in defaults.items() if flag not in given]
    report_path = run.out / "bench.json"
    finished = run.command(CLI, "bench", *arguments, *flags, f"--output={report_path}")
    save_records(run)
    if not report_path.exists():
        return finished.outcome()

    report = json.loads(report_path.read_text())
    results = report["results"]
    counts = {
        "shapes": len(results),
        "compared with cuBLASLt": sum(result["speedup"] is not None for result in results),
        "failed candidates": sum(len(result["failed"]) for result in results),
        "errors": len(report["errors"]),
        "not reached": len(report["remaining"]),
    }
    outcome = finished.outcome(", ".join(f"{count} {what}" for what, count in counts.items()))
    if outcome.status == "passed" and report["remaining"]:
        outcome.status = "TIMED OUT"
    outcome.lines = bench_lines(report)
    return outcome


def bench_lines(report: dict[str, Any]) -> list[str]:
    def number(value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}"

    def shape(result: dict[str, Any]) -> str:
        return "{m}x{n}x{k} {a} {layout} compute={compute}".format_map(result["problem"])

    lines = [f"Speed-up over cuBLASLt's best, {report['origin']}:", f"{'':20}shapes     own  admitted  target"]
    for group in report["regimes"]:
        figures = f"{number(group['speedup']):>8}{number(group['admitted_speedup']):>10}{number(group['target']):>8}"
        verdict = {True: "  met", False: "  MISSED", None: ""}[group["met"]]
        lines.append(f"{group['name']:20}{group['compared']:6}{figures}{verdict}")
    if host := report["host"]:
        lines.append(f"{'host time':26}{number(host['speedup']):>8}{number(host['target']):>18}")
    compared = sorted((r for r in report["results"] if r["speedup"] is not None), key=lambda r: r["speedup"])
    lines += [f"worst: {result['speedup']:.2f} for {shape(result)}" for result in compared[:5]]
    lines += sorted({f"no baseline: {why}" for r in report["results"] if (why := r["cublaslt"].get("why_not"))})[:3]
    if report["origin"] != "measured":
        lines.append("These come from the emulator's counts, and are not speeds.")
    return lines


def save_records(run: Run) -> None:
    """The database's records, journals included, without its binaries."""
    with tarfile.open(run.out / "records.tar.gz", "w:gz") as archive:
        for path in sorted(run.options.db.iterdir()):
            if path.is_file() and path.suffix != ".lock":
                archive.add(path, f"records/{path.name}")


def sanitizer(run: Run) -> Outcome:
    """The contract suite under compute-sanitizer, for bad addresses and then for bad barriers."""
    if not (tool := cuda_tool("compute-sanitizer")):
        return Outcome("skipped", "compute-sanitizer is not installed")
    details = []
    for check, share in (("memcheck", 0.7), ("synccheck", 1.0)):
        flags = (f"--tool={check}", "--error-exitcode=9", "--report-api-errors=no", "--print-limit=20")
        finished = run.kernel_tests(tool, *flags, share=share)
        if "Device not supported" in finished.output:
            return Outcome("skipped", "compute-sanitizer does not support this device")
        details.append(f"{check}: {finished.last_line('ERROR SUMMARY').lstrip('= ') or 'did not finish'}")
        if finished.code != 0:
            break
    return finished.outcome("; ".join(details))


def profile(run: Run) -> Outcome:
    """Nsight Compute on one launch of our winner and one of cuBLASLt's."""
    if not (tool := cuda_tool("ncu")):
        return Outcome("skipped", "ncu is not installed")
    problem = shlex.split(run.options.profile)
    # The profiler slows every launch, so the search must not run under it.
    if (tuned := run.command(CLI, "tune", *problem, "--gpu=0", share=0.5)).code != 0:
        return tuned.outcome()
    report = run.out / "profile.ncu-rep"
    flags = ("--target-processes=all", "--profile-from-start=off", "--clock-control=none", "--set=full")
    target = (CLI, "bench", *problem, "--reuse", "--profile")
    finished = run.command(tool, *flags, "--force-overwrite", f"--export={report}", *target, share=0.9)
    if not report.exists():
        reason = finished.last_line("==ERROR==|==WARNING==") or "it wrote no report"
        if re.search("ERR_NVGPUCTRPERM|LibraryNotLoaded", finished.output):
            return Outcome("skipped", reason)
        return Outcome("TIMED OUT" if finished.code is None else "FAILED", reason)
    (run.out / "profile.txt").write_text(run.command(tool, f"--import={report}", "--page=details").output)
    if report.stat().st_size > MAX_FILE_BYTES:
        report.unlink()
    return finished.outcome(f"{run.options.profile}: see profile.txt")


def card_tests(run: Run, *selection: str) -> Outcome:
    if not find_spec("pytest"):
        return Outcome("skipped", f"{sys.executable} has no pytest")
    # The loader's path is left to the frameworks, and gemmtune finds NVIDIA's wheels through VIRTUAL_ENV.
    environment = {
        "VIRTUAL_ENV": sys.prefix,
        **os.environ,
        "GEMMTUNE_DB": str(run.options.db),
        "GEMMTUNE_LIBRARY": str(PACK / "lib/libgemmtune.so.1"),
        "PYTHONPATH": os.pathsep.join(
            filter(None, [str(PACK / "python"), str(PACK / "tests"), os.environ.get("PYTHONPATH")])
        ),
        "PYTHONUNBUFFERED": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    tests = str(PACK / "tests/card")
    flags = ("-vs", "-p", "no:cacheprovider", "-c", os.devnull, f"--rootdir={tests}", f"--confcutdir={tests}")
    finished = run.command(sys.executable, "-m", "pytest", *flags, *selection, environment=environment)
    outcome = finished.outcome(finished.last_line().strip("= "))
    if finished.code in (0, 5) and "passed" not in outcome.detail:
        outcome.status = "skipped"
    outcome.lines = re.findall(r"\bresult: (.*)", finished.output)
    return outcome


def sizes(run: Run) -> Outcome:
    """Right answers at sizes that the emulator cannot reach, and a stored time against a second opinion."""
    return card_tests(run, FULL_SIZE_TESTS)


def frameworks(run: Run) -> Outcome:
    """The Python package on PyTorch's, CuPy's and JAX's own arrays."""
    return card_tests(run, str(PACK / "tests/card"), f"--ignore={FULL_SIZE_TESTS}")


# In the order that they run, each with its share of the time. What one leaves unused goes to the later ones.
STAGES: dict[str, tuple[Callable[[Run], Outcome], int]] = {
    "kernels": (kernels, 70),
    "bench": (bench, 250),
    "sizes": (sizes, 60),
    "sanitizer": (sanitizer, 50),
    "profile": (profile, 35),
    "frameworks": (frameworks, 55),
}
QUICK_STAGES = ("kernels", "bench")


def stage_names(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    if not names or not set(names) <= set(STAGES):
        raise argparse.ArgumentTypeError(f"{text!r} must list some of {', '.join(STAGES)}")
    return [name for name in STAGES if name in names]


def seconds(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number of seconds above 0")
    return int(text)


def stage_deadline(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if name not in STAGES:
        raise argparse.ArgumentTypeError(f"{text!r} must be STAGE=SECONDS, with one of {', '.join(STAGES)}")
    return name, seconds(value)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        usage="%(prog)s [OPTIONS] [-- ARGUMENTS OF gemmtune bench]",
        epilog="stages:\n" + "\n".join(f"  {name:12}{stage.__doc__}" for name, (stage, _) in STAGES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    add = parser.add_argument
    add("--out", type=Path, default=Path("gemmtune-results"), metavar="DIR", help="where results go (%(default)s)")
    add("--quick", action="store_true", help=f"kernels and a few shapes, within {QUICK_SECONDS} s")
    add("--stages", type=stage_names, metavar="LIST", help="such as bench,profile (all)")
    add("--seconds", type=seconds, metavar="S", help=f"the time for all stages together ({DEFAULT_SECONDS})")
    add("--deadline", type=stage_deadline, action="append", default=[], metavar="STAGE=S", help="one stage's time")
    add("--profile", default="4096x4096x4096", metavar="PROBLEM", help='such as "16x6144x4096 --dtype e4m3"')
    add("--kernel-tests", type=shlex.split, default=[], metavar="FILTER", help="Catch2 arguments for the suite")
    add("--db", type=Path, default=cache / "gemmtune-card", metavar="DIR", help="the database (%(default)s)")
    add("bench", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.stages = options.stages or list(QUICK_STAGES if options.quick else STAGES)
    options.kernel_tests = options.kernel_tests or (["[features]"] if options.quick else [])
    options.seconds = options.seconds or (QUICK_SECONDS if options.quick else DEFAULT_SECONDS)
    options.out, options.db = options.out.resolve(), options.db.resolve()
    for folder in (options.out, options.db):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"cannot make the folder {folder}: {error.strerror}")
    if earlier := [name for name in RESULT_FILES if (options.out / name).exists()]:
        parser.error(f"--out is {options.out}, which holds an earlier run's {earlier[0]}: name another folder")
    return options


def describe_host(run: Run) -> str | None:
    """The summary's first line, or None if there is no GPU to go on with."""
    if tool := shutil.which("nvidia-smi"):
        run.command(tool, share=0.3)
    probed = run.command(CLI, "probe")
    if probed.code != 0:
        return None
    device = " ".join(probed.last_line("^device").split()[1:])
    return f"gemmtune {(PACK / '.gemmtune-pack').read_text().strip()} on {device}, with {os.cpu_count()} cores"


def main() -> int:
    options = read_options()
    # As an exception, the signal also ends the stage's programs.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    run = Run(options)
    end = time.monotonic() + options.seconds
    run.deadline = min(end, time.monotonic() + PROBE_SECONDS)
    if not (host := describe_host(run)):
        print(f"No stage was run, since gemmtune cannot use a GPU here. The log is {run.out / 'log.txt'}.")
        return 1

    rows, notes, summary, passed = [], [], "", True
    for index, name in enumerate(options.stages):
        stage, share = STAGES[name]
        start = time.monotonic()
        fair = (end - start) * share / sum(STAGES[later][1] for later in options.stages[index:])
        run.deadline = min(start + dict(options.deadline).get(name, fair), end)
        print(f"{name}: at most {run.seconds_left():.0f} s", flush=True)
        try:
            outcome = stage(run)
        except Exception as error:  # The later stages must not lose their time on the card.
            outcome = Outcome("FAILED", repr(error))
        passed = passed and outcome.status in ("passed", "skipped")
        rows.append(f"{name:12}{outcome.status:11}{time.monotonic() - start:4.0f} s  {outcome.detail[:150]}")
        notes += [*outcome.lines, ""] if outcome.lines else []
        summary = "\n".join([host, "", *notes, *rows, ""])
        (run.out / "summary.txt").write_text(summary)
    print(f"\nThe results are in {run.out}.\n\n{summary}", end="")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
