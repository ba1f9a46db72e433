"""Each target that needs no GPU passes a sound variant, and fails one that breaks it."""

import pytest
from targets import dequantising, kernel_rows, machine_code, stalls, survey

SHORT = "hopper tile_n=16 stages=4"
SOUND = [f"{SHORT} box_m=8 cluster_k=6", "ampere swap=1 tile_m=16 tile_n=8 cluster_k=2", "gemv tile_m=1 tile_n=4"]
SCALED = "--dtype", "e4m3", "--scale-a", "block_1x128", "--scale-b", "block_128x128"

# As cuobjdump lists them: an instruction, and the scoreboards that it sets and awaits.
LOAD, SCALE, MMA = ("LDG.E R12, desc[UR4][R2.64]", 5, ()), ("FMUL R4, R12, R15", 7, (5,)), ("QGMMA.64x8x32 R24", 7, ())


@pytest.fixture(scope="module")
def examine(session_cli, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")

    def examined(shape, *variants, flags=(), device="h100-sxm"):
        report = session_cli.json(
            "explain", shape, *flags, "--device", device, "--variant", variants[0], "--db", folder
        )
        problems = [{"regime": "narrow", "problem": report["problem"], "variants": variants}]
        return survey.survey(build, device, problems, folder)

    return examined


def misses(everything):
    parts = kernel_rows.code_rows, kernel_rows.memory_rows, kernel_rows.schedule_rows
    rows = [row for part in parts for row in part(everything) if not row.check.startswith("SMs with work")]
    return {row.check: " ".join(row.misses) for row in rows if row.misses}


def only_miss(everything):
    (miss,) = misses(everything).items()
    return ": ".join(miss)


def loop_of(*lines):
    listing = ""
    for index, (text, sets, awaits) in enumerate([*lines, ("@P0 BRA 0x0", 7, ())]):
        high_word = sets << 46 | 7 << 49 | sum(1 << 52 + scoreboard for scoreboard in awaits)
        listing += f"  /*{16 * index:04x}*/  {text} ;  /* 0x{0:016x} */\n  /* 0x{high_word:016x} */\n"
    return machine_code.parse(listing)


def test_sound_variants_miss_nothing(examine):
    assert misses(examine("1x256x1024", *SOUND)) == {}
    assert misses(examine("8x256x1024", "hopper tile_n=48 tile_k=128 box_m=8 store=2", flags=SCALED)) == {}


@pytest.mark.parametrize(
    ("shape", "variant", "message"),
    [
        ("1x256x1024", f"{SOUND[0]} prefetch=0", "does not ask for the weights"),
        ("128x16x1024", SHORT, "does not ask for the weights"),
        ("1x256x1024", f"{SHORT} box_m=0", "out of bounds, m under 64: 1x256x1024 bf16 nt, hopper 64x16x64: 63"),
        ("8x256x1024", f"{SHORT} swap=1", "swap=1: 8"),
        (
            "1x864x1024",
            "hopper tile_n=48 stages=16 tile_k=128 box_m=8 cluster_k=6",
            "18 clusters of 6, but 17 are resident",
        ),
    ],
)
def test_a_faulty_launch_is_named(examine, shape, variant, message):
    assert message in only_miss(examine(shape, variant))


def test_traffic_that_the_model_does_not_charge_is_a_miss(examine):
    tile = "hopper tile_m=128 tile_n=128 consumers=2 store=2 along_n=1 stream_k=1"
    (streamed,) = examine("2048x640x65536", tile)
    assert misses([streamed]) == {}
    each_byte_once = 2 * ((2048 + 640) * 65536 + 2048 * 640)
    assert only_miss([streamed | {"modelled_bytes": each_byte_once}]).startswith("DRAM bytes")


def test_a_gpu_wide_fence_is_found(examine):
    """A sum through the workspace needs one, so its code stands in for a faulty cluster's."""
    in_cluster, in_workspace = examine("1x256x1024", SOUND[0], f"{SHORT} box_m=8 split_k=2")
    assert "MEMBAR.ALL.GPU at 0x" in only_miss([in_cluster | {"code": in_workspace["code"]}])


@pytest.mark.parametrize("variant", SOUND)
def test_work_that_is_left_until_after_the_wait_is_found(examine, variant):
    (facts,) = examine("1x256x1024", variant)
    code, kernel = facts["code"], facts["variant"]["kernel"]
    waits = tuple(each for each in code if each.opcode == "ACQBULK")
    others = tuple(each for each in code if each.opcode != "ACQBULK")
    prefetch = stalls.places(others, stalls.PREFETCH)[0]
    assert "without waiting" in stalls.start_fault(others, kernel)
    assert "no prefetch before the wait" in only_miss([facts | {"code": waits + others}])
    set_up_late = (others[prefetch], *waits, *others)
    assert "instructions lie between the wait and the first load" in stalls.start_fault(set_up_late, kernel)


def test_a_load_that_the_first_mma_waits_for_is_found():
    fault = "FMUL at 0x10 waits for LDG.E at 0x0"
    assert stalls.awaited_load_fault(loop_of(LOAD, SCALE, MMA, MMA), "wgmma.fp8") == fault
    assert "waits for LDG.E at 0x30" in stalls.awaited_load_fault(loop_of(SCALE, MMA, MMA, LOAD), "wgmma.fp8")
    for hidden in [(LOAD, MMA, MMA, SCALE), (SCALE, MMA, LOAD, MMA), (LOAD, (SCALE[0], 7, (4,)), MMA)]:
        assert stalls.awaited_load_fault(loop_of(*hidden), "wgmma.fp8") == ""


def test_scoreboards_are_read_from_real_code(examine):
    """gemv multiplies straight from its loads."""
    (facts,) = examine("1x256x1024", SOUND[2])
    assert "waits for LDG.E" in stalls.awaited_load_fault(facts["code"], "fma")


def test_weights_that_are_read_twice_are_told_from_partial_sums(examine):
    tile = "ampere tile_n=64 warps_m=2 warps_n=2"
    split, twice = examine("64x256x1024", f"{tile} split_k=4", f"{tile} tile_m=32", device="a100-sxm-80")
    assert kernel_rows.weight_reads(split) == pytest.approx(1, abs=0.02)
    assert kernel_rows.weight_reads(twice) == pytest.approx(2)


def test_a_card_without_dependent_launch_has_no_wait_to_check(examine):
    (facts,) = examine("1x256x1024", SOUND[2], device="a100-sxm-80")
    assert "prefetches_weights" not in facts
    assert misses([facts]) == {}


@pytest.mark.parametrize(("codes", "group", "instructions"), [("packed_int4", 128, 9), ("packed_fp4", 32, 12)])
def test_packed_weights_are_read_once_and_dequantised_within_the_target(examine, codes, group, instructions):
    variants = "hopper tile_n=8 tile_k=256 swap=1", "packed_gemv tile_m=16 tile_n=8 tile_k=256 warps_k=2 swap=1"
    everything = examine("8x64x1024", *variants, flags=("--b-dtype", codes, "--group-size", group))
    assert misses(everything[:1]) == {}
    # docs/targets.md gives the cause of this one.
    assert misses(everything[1:]).keys() <= {"Global sector use, aligned operands"}
    assert [row.misses for row in kernel_rows.weights_rows(everything)] == [[], [], []]
    for facts in everything:
        assert 1 <= kernel_rows.weight_reads(facts) <= 1.05
        own, whole_loop = dequantising.per_eight_weights(facts["code"], facts["instruction"], facts["variant"])
        assert instructions <= own < whole_loop
