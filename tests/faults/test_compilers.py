"""Every NVRTC gives machine code or says why not, and nothing that it fails at is kept."""

import json
import os
import re

import pytest

from support.nvrtc_releases import NEWEST, OLDEST, RELEASES, nvrtc_release

QUICK = ("--effort", "quick")
AMPERE = "ampere tile_k=32 warps_m=2 warps_n=2"
GEMV = "gemv tile_m=4 tile_n=4"
# A card, the first release that knows it, and flags and a variant that reach each of its kernel families.
TARGETS = {
    "a100-sxm-80": (
        (12, 0),
        [
            ("--layout tn --activation gelu", f"{AMPERE} store=1 stream_k=1"),
            ("--dtype f64", "ampere tile_m=32 tile_n=32 tile_k=16 warps_m=2"),
            ("--dtype nvfp4", f"{AMPERE} repack_a=1 repack_b=1 convert=1"),
            ("--dtype f32 --layout tt", "fma tile_m=32 tile_n=32 tile_k=16 warps_n=2"),
            ("", GEMV),
            ("--dtype i8", "generic"),
        ],
    ),
    "rtx-3090": ((12, 0), [("--dtype f32 --compute tf32x3", AMPERE)]),
    "rtx-4090": (
        (12, 0),
        [("--dtype e4m3 --out-dtype e4m3", "generic"), ("--dtype f16 --compute f16", f"{AMPERE} accumulate_f16=1")],
    ),
    "h100-sxm": (
        (12, 0),
        [
            ("", "hopper tile_m=128 tile_n=256 consumers=2 cluster_m=2 store=2 stream_k=1"),
            ("--layout nn", "hopper tile_m=128 tile_n=128 consumers=2 ping_pong=1 store=2"),
            ("--dtype i8 --layout tn", "hopper tile_k=128 repack_a=1 repack_b=2 cluster_k=4"),
            ("--dtype e4m3 --scale-a block_1x128 --scale-b block_128x128", "hopper tile_k=128 store=1"),
            ("--dtype f64", "ampere tile_m=32 tile_n=32 tile_k=16 warps_m=2 cluster_k=2"),
            ("", GEMV),
        ],
    ),
    "b200": (
        (12, 8),
        [
            ("", "blackwell tile_m=128 tile_n=128 cluster_m=2 store=2"),
            ("--dtype nvfp4", "blackwell tile_m=128 tile_n=128 tile_k=256 store=2"),
            ("", AMPERE),
        ],
    ),
    "rtx-5090": ((12, 8), [("--dtype nvfp4", "scaled_mma tile_k=128 warps_m=2 warps_n=2"), ("", GEMV)]),
}


def compiled_by(cli, *arguments, **options):
    """The release that the PTX itself names."""
    return re.search(r"release [\d.]+, V([\d.]+)", cli(*arguments, "--ptx", **options).stdout)[1]


def stored(folder):
    return sorted(path.name for path in folder.rglob("*") if path.suffix in (".bin", ".ref"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("syntax", "undeclared_name"),
        ("empty", "no machine code for sm_80"),
        ("memory", "NVRTC_ERROR_OUT_OF_MEMORY"),
        ("output", "NVRTC_ERROR_INVALID_PROGRAM"),
    ],
)
def test_a_failed_compilation_is_explained_and_leaves_nothing_behind(cli, build, tmp_path, fault, message):
    library = build / "tests/libtest_faulty_nvrtc.so"
    if not library.exists():
        pytest.skip("there is no NVRTC beside the CUDA headers")
    tune = ("tune", "1x8x64", "--device", "a100-sxm-80", *QUICK, "--db", tmp_path, "--nvrtc", library)
    failed = cli(*tune, env={"FAULTY_NVRTC": fault}, status=1, timeout=120)
    assert message in failed.stdout + failed.stderr
    assert stored(tmp_path) == []
    assert cli.json(*tune, timeout=120)["compiled"] == sum(name.endswith(".ref") for name in stored(tmp_path)) > 0


@pytest.mark.slow
@pytest.mark.parametrize("device", TARGETS)
@pytest.mark.parametrize("version", RELEASES)
def test_every_family_gives_sound_machine_code_or_a_reason(cli, build, tmp_path, version, device):
    first_release, cases = TARGETS[device]
    knows_card = tuple(map(int, version.split("."))) >= first_release
    for index, (flags, variant) in enumerate(cases):
        command = ["explain", "4x256x1024", "--device", device, *flags.split(), "--variant", variant]
        command += ["--db", tmp_path, "--nvrtc", nvrtc_release(build, version)]
        if knows_card:
            steps = cli.json(*command, "--cubin", tmp_path / f"code{index}")["steps"]
            assert [path.read_bytes()[:4] for path in tmp_path.glob(f"code{index}*")] == [b"\x7fELF"] * len(steps)
            assert [(step["spill_bytes"], step["notices"]) for step in steps] == [(0, [])] * len(steps), variant
        elif variant.startswith(("blackwell", "scaled_mma")):
            assert "this NVRTC is older than the card" in cli(*command, status=1).stderr
        else:
            assert ".target sm_90\n" in cli(*command, "--ptx").stdout  # for the driver to finish


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "device", "flags", "kernel", "remark"),
    [
        (OLDEST, "h100-sxm", "", "hopper", ""),
        (OLDEST, "rtx-4090", "--dtype e4m3 --out-dtype e4m3", "ampere", "has no fp8 mma.sync"),
        (OLDEST, "b200", "--dtype e4m3", "ampere", "too old for sm_100a"),
        ("12.8.93", "h100-sxm", "--dtype i8", "hopper", ""),
        ("12.8.93", "b200", "", "blackwell", ""),
        (NEWEST, "h100-sxm", "", "hopper", ""),
        (NEWEST, "b200", "", "blackwell", ""),
    ],
)
def test_every_release_tunes_to_a_verified_kernel(cli, build, tmp_path, version, device, flags, kernel, remark):
    command = (
        "tune",
        "136x144x256",
        *flags.split(),
        *QUICK,
        "--db",
        tmp_path,
        "--nvrtc",
        nvrtc_release(build, version),
    )
    done = cli.on(device, "--sms", 2)(*command, "--json")
    [record] = json.loads(done.stdout)["results"]
    assert (record["origin"], record["variant"]["kernel"], record.get("failed", [])) == ("emulated", kernel, [])
    assert remark in done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("preloaded", ["12.8.93", NEWEST])
def test_another_loaded_copy_never_passes_for_the_chosen_one(cli, build, tmp_path, preloaded):
    command = ("explain", "8x8x8", "--device", "a100-sxm-80", "--variant", "generic", "--db", tmp_path)
    library = nvrtc_release(build, preloaded)
    loaded = {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}", "GEMMTUNE_NVRTC": ""}
    for count, version in enumerate(RELEASES, 1):
        assert compiled_by(cli, *command, "--nvrtc", nvrtc_release(build, version), env=loaded) == version
        assert len(stored(tmp_path)) == 2 * count
    # A bare name means the loaded copy, so it finds what that copy stored.
    assert compiled_by(cli, *command, "--nvrtc", library.name, env=loaded) == preloaded
    assert len(stored(tmp_path)) == 2 * len(RELEASES)
