"""Tuning stays within its time and gives back its memory."""

import json
import math

import pytest

import gemmtune
from support.c_calls import F16, Context, Refused, problem
from support.deceptive_card import ON_CARD
from support.exact import assert_same, integers, wide

HUGE = problem(32768, 65536, 384, F16)
RESOURCES = ("allocations", "allocated_bytes", "modules", "streams", "events", "graphs")
OUT_OF_MEMORY = 2


@ON_CARD
def test_a_budget_is_overshot_by_at_most_one_launch(new_process):
    launch_us = 300_000

    def search(card):
        card.time_us = lambda launch: launch_us
        # Once first, so that compiling takes none of the time.
        assert "partial" not in card.search(HUGE, budget_ms=600_000)
        # It ends during verification, the warm-up, the heats and the final.
        for budget_ms in (1000, 2000, 3100, 4500, 7000, 9000):
            card.now_us = 0
            record = card.search(HUGE, budget_ms=budget_ms)
            assert card.now_us <= 1000 * budget_ms + launch_us, (budget_ms, card.now_us)
            assert (record["origin"], record["partial"], record["time_us"]) == ("measured", True, launch_us)
            only_verified = card.now_us == 2 * (1 + len(record.get("runners_up", []))) * launch_us
            assert record["provenance"]["method"].endswith("one launch each") == only_verified, record["provenance"]

    new_process(search, computes=False)


@ON_CARD
def test_a_clock_that_fails_does_not_multiply_a_long_launch(new_process):
    def search(card):
        card.time_us = lambda launch: 300_000
        for lie in (0, math.nan):
            card.now_us, card.reading = 0, lambda true_us, launch, lie=lie: lie
            card.search(HUGE)
            assert card.now_us <= 300_000 * 8 * len(card.ranks)

    new_process(search, computes=False)


@ON_CARD
def test_a_search_that_a_given_budget_cut_short_is_finished_when_none_is_given(new_process):
    def search(card):
        def tune(**options):
            report = gemmtune.tune(33, 64, 64, **options)
            return report["timed"] > 0, report["results"][0].get("partial", False)

        assert tune(budget_ms=1) == (True, True)
        assert tune(budget_ms=1) == (False, True)
        # The effort's own budget ends this one, and would do so again.
        card.time_us = lambda launch: 1e6
        assert tune() == (True, True)
        assert tune() == (False, True)

    new_process(search, computes=False)


@pytest.fixture
def slow_card(cli, build, db, tmp_path):
    """Tunes m x 64 x 64 for each m and count, on a card where every launch seems to take 10 s."""

    def tune(counts, *flags):
        shapes = tmp_path / "shapes.csv"
        shapes.write_text("m,n,k,count\n" + "".join(f"{m},64,64,{count}\n" for m, count in counts.items()))
        environment = {
            "LD_LIBRARY_PATH": build / "tests/as_card",
            "TEST_DRIVER": build / "lib/gemmtune/emulator/libcuda.so.1",
            "GEMMTUNE_CUBLASLT_LIBRARY": tmp_path / "absent.so",
            "TEST_CLOCK_FACTOR": 10**7,
            # Every launch then takes 1 us, and passes verification.
            "GEMMTUNE_EMULATOR_FAIL": "skip:.entry",
            "GEMMTUNE_EMULATOR_SMS": 2,
        }
        report = cli.json("tune", shapes, "--effort", "quick", "--db", db, *flags, env=environment)
        return {result["problem"]["m"]: result.get("partial", False) for result in report["results"]}

    return tune


def test_the_total_budget_is_shared_out_by_weight(slow_card):
    # A search needs 400 to 900 s. The host's clock hardly moves, so what one problem is given is left for the next too.
    total = ("--total-budget-ms", 1_200_000, "--force")
    assert not any(slow_card({33: 1, 34: 10, 35: 100, 36: 1000}, *total).values())
    even = slow_card({33: 100, 34: 95, 35: 90, 36: 85}, *total)
    assert (even[33], even[36]) == (True, False)
    assert slow_card({36: 1000}, *total, "--budget-ms", 100_000) == {36: True}


def test_the_total_budget_also_bounds_a_record_that_is_searched_again(slow_card, db):
    generous = ("--budget-ms", 10**7)
    assert slow_card({33: 1}, *generous) == {33: False}
    [path] = db.glob("*.json")
    stored = json.loads(path.read_text())
    stored["records"][0]["revision"] = "0" * 16
    path.write_text(json.dumps(stored))
    assert slow_card({33: 1}, *generous, "--total-budget-ms", 100_000) == {33: True}


@ON_CARD
@pytest.mark.parametrize(
    ("tokens", "size"), [(range(33, 45), 64), pytest.param(range(1, 201), 4096, marks=pytest.mark.slow)], ids=str
)
def test_every_resource_is_given_back_after_each_search(new_process, tokens, size):
    def search(card):
        with Context() as context:
            for m in tokens:
                assert context.tune(problem(m, size, size))["origin"] == "measured"
                assert [card.count(what) for what in RESOURCES] == [0] * len(RESOURCES), m

    new_process(search, computes=False)


@ON_CARD
@pytest.mark.parametrize("call", ["cuMemAlloc_v2", "cuModuleLoadData", "cuGraphInstantiateWithFlags"])
def test_a_search_that_runs_out_of_memory_leaks_nothing_and_blames_nobody(new_process, call):
    def search(card):
        made = 0

        def fail_once(real):
            nonlocal made
            made += 1
            return OUT_OF_MEMORY if made == failing else real()

        card.replace(call, fail_once)
        failing = 0
        card.search(problem(33, 64, 64))
        calls = made
        assert calls >= 4
        for failing in range(1, calls + 1):
            made = 0
            with pytest.raises(Refused, match="out_of_memory"):
                card.search(problem(33, 64, 64))
            assert [card.count(what) for what in RESOURCES] == [0] * len(RESOURCES), failing
        assert len(list(card.db.parent.glob("db-*/*.json*"))) == 1

    new_process(search, computes=False)


@ON_CARD
@pytest.mark.parametrize(("free_bytes", "verified"), [pytest.param(2_000_000, 1, marks=pytest.mark.slow), (0, 0)])
def test_without_memory_for_scratch_the_first_pick_runs_and_a_later_process_tunes(new_process, free_bytes, verified):
    def call(card):
        a, w = integers(33, 8192, dtype="f2"), integers(64, 8192, dtype="f2")
        for _ in range(2):
            assert_same(gemmtune.matmul(a, w.T), wide(a) @ wide(w).T)
        return gemmtune.stats()

    def crowded(card):
        card.limit_memory(free_bytes)
        return call(card)

    stats = new_process(crowded)
    assert [stats[name] for name in ("timed", "verified", "unverified", "misses")] == [0, verified, 1 - verified, 1]
    assert new_process(lambda card: gemmtune.tune(33, 64, 8192, dtype="f16"), computes=False)["timed"] > 1


def test_a_repeated_operand_too_large_to_count_is_refused():
    largest = 2**31 - 1024
    with Context(device="h100-sxm") as context, pytest.raises(Refused, match=r"smaller than 2\^54 bytes"):
        context.candidates(problem(16, 1, largest, batch=largest, stride_d=16))
