"""A first call, which tunes, with each driver call, cuBLASLt call and host allocation failing in turn.

The program checks the result, the leaks, and the thread's CUDA context and capture mode. The winners are checked here.
"""

import json
import re

import pytest


def some_or_all(step):
    return pytest.mark.parametrize("step", [step, pytest.param(1, marks=pytest.mark.slow)])


def attempts_of(done):
    attempts = [json.loads(line) for line in done.stdout.splitlines()]
    return [{**attempt, "record": attempt["report"]["results"][0]} for attempt in attempts]


def assert_no_false_winner(attempts):
    for attempt in attempts:
        assert attempt["record"]["variant"] == attempts[0]["record"]["variant"], attempt
        assert "failed" not in attempt["record"], attempt


@some_or_all(3)
def test_any_driver_call_may_fail(host, step):
    attempts = attempts_of(host("failures", "driver_calls", step))
    assert len(attempts) > 100 // step
    assert {attempt["status"] for attempt in attempts} - {"out_of_memory"} == {"ok", "device"}
    assert_no_false_winner(attempts)


def test_any_driver_call_for_workspace_or_at_the_end_may_fail(host):
    host("failures", "later_driver_calls")


@pytest.mark.parametrize("each", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_any_call_that_only_a_card_s_timing_makes_may_fail(host, build, each):
    emulator = build / "lib/gemmtune/emulator/libcuda.so.1"
    # The library finds the disguise under the driver's name, and the program its functions in the emulator.
    script = 'LD_LIBRARY_PATH="$1" LD_PRELOAD="$LD_PRELOAD libcuda.so.1 $TEST_DRIVER" exec "${@:2}"'
    disguised = ["bash", "-c", script, "bash", build / "tests/as_card"]
    variables = {"TEST_DRIVER": emulator, "GEMMTUNE_CUBLASLT_LIBRARY": build / "absent.so"}
    attempts = attempts_of(host("failures", "timing_calls", each, before=disguised, **variables))
    assert len({attempt["failed"] for attempt in attempts}) == 8
    for attempt in attempts:
        assert attempt["record"]["origin"] == "measured"
        assert "failed" not in attempt["record"], attempt


@some_or_all(23)
def test_any_cublaslt_call_may_fail(host, cublaslt_stand_in, step):
    done = host("failures", "cublaslt_calls", step, sms=1, **cublaslt_stand_in)
    records = [attempt["record"] for attempt in attempts_of(done)]
    assert records[0]["variant"]["kernel"] == "cublaslt"
    assert len(records) > 50 // step
    for record in records:
        assert record.get("fallback", record)["variant"] == records[0]["fallback"]["variant"]
        assert {failure["variant"]["kernel"] for failure in record.get("failed", [])} <= {"cublaslt"}


@pytest.mark.unsanitized
@some_or_all(17)
def test_any_host_allocation_outside_the_json_library_may_fail(host, cli, build, step):
    """nlohmann/json allocates in its destructors, which cannot throw. The run goes on past a crash or a leak there."""
    attempts, first, crashes = [], 0, 0
    while (done := host("failures", "host_allocations", step, first, status=None)).returncode == 3:
        offsets = re.findall(r"libgemmtune\.so[.\d]*\(\+(0x\w+)\)", done.stderr)
        stacks = cli.run(
            "addr2line", "--functions", "--demangle", "--exe", build / "lib/libgemmtune.so", *offsets
        ).stdout
        assert "nlohmann" in stacks, stacks
        first = int(re.findall(r"site (\d+)", done.stderr)[-1]) + step
        attempts += attempts_of(done)
        crashes += 1
    assert done.returncode == 0, done.stderr[-2000:]
    attempts += attempts_of(done)
    print(f"{len(attempts)} attempts, and {crashes} crashes in the JSON library")
    assert {attempt["status"] for attempt in attempts} == {"ok", "out_of_memory"}
    assert_no_false_winner(attempts)
