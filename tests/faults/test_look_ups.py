"""A stored record is found again: by its own key, by any route, from another place, and by another build."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import gemmtune

PREPARE = ("--device", "h100-sxm", "--effort", "quick")
SERVE = {"GEMMTUNE_NVRTC": "none", "GEMMTUNE_ON_MISS": "require"}
LAYER = ("48x72x136", "--beta", 1)  # as c_one_gemm runs it


def one_gemm(cli, program, db, mode="gemm", env=None, **options):
    settings = {"GEMMTUNE_DB": db, "GEMMTUNE_EFFORT": "quick", **(env or {})}
    result = json.loads(cli.run(program, mode, "nt", 72, 136, 48, env=settings, **options).stdout)
    assert (result["status"], result["wrong"]) == ("ok", 0)
    return result


@pytest.mark.slow
def test_problems_that_differ_only_in_bias_and_the_type_of_b_keep_their_own_records(db):
    problems = [{"b_dtype": "e4m3"}, {"b_dtype": "e5m2", "bias": "per_column"}]

    def tune(problem):
        return gemmtune.tune(16, 64, 128, dtype="e4m3", device="h100-sxm", effort="quick", db=db, **problem)

    for order in (problems, problems[::-1]):
        saved = [tune(problem)["results"][0] for problem in order]
        assert saved[0]["binaries"] != saved[1]["binaries"]
        found = [tune(problem) for problem in order]
        assert [(report["results"][0], report["compiled"]) for report in found] == [(record, 0) for record in saved]
        assert [record["problem"]["b"] for record in saved] == [problem["b_dtype"] for problem in order]
        assert len(json.loads((db / "h100-sxm.json").read_text())["records"]) == 2
        (db / "h100-sxm.json").unlink()


@pytest.mark.parametrize(
    ("dtype", "compute"),
    [("bf16", "f32"), *(pytest.param("f32", compute, marks=pytest.mark.slow) for compute in ("f32", "tf32"))],
)
def test_the_command_c_and_python_agree_on_the_key(cli, build, db, dtype, compute):
    (record,) = cli.json("tune", *LAYER, "--dtype", dtype, "--compute", compute, *PREPARE, "--db", db)["results"]
    del record["problem"]["count"]
    program = """if True:
        import gemmtune, json, ml_dtypes, numpy as np, sys
        dtype = {"f32": np.float32, "bf16": ml_dtypes.bfloat16}[sys.argv[1]]
        a, b, c = (np.ones(shape, dtype) for shape in ((48, 136), (72, 136), (48, 72)))
        assert (gemmtune.matmul(a, b.T, c=c, beta=1, compute=sys.argv[2]) == 137).all()
        assert (gemmtune.stats()["hits"], gemmtune.stats()["near_hits"]) == (1, 0)
        options = {"dtype": dtype, "compute": sys.argv[2], "beta": 1, "device": "h100-sxm", "effort": "quick"}
        print(json.dumps(gemmtune.tune(48, 72, 136, **options)["results"]))
    """
    card = cli.on("h100-sxm")
    found = json.loads(card.run(sys.executable, "-c", program, dtype, compute, env={"GEMMTUNE_DB": db, **SERVE}).stdout)
    if dtype == "bf16":
        result = one_gemm(card, build / "tests/c_one_gemm", db, env=SERVE)
        assert (result["hits"], result["near_hits"]) == (1, 0)
        found.append(result["report"])
    for each in found:
        assert (each["problem"], each["variant"]) == (record["problem"], record["variant"])


def install(build, prefix):
    for part in ("bin/gemmtune", "lib/libgemmtune.so", "lib/gemmtune/emulator/libcuda.so.1", "tests/c_one_gemm"):
        (prefix / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(build / part, prefix / part)
    for versioned in (build / "lib").glob("libgemmtune.so.*"):
        shutil.copy(versioned, prefix / "lib")
    return prefix


def test_a_moved_install_and_cache_compile_nothing_for_another_user(cli, build, db):
    cli("tune", *LAYER, *PREPARE, "--db", db)
    with tempfile.TemporaryDirectory() as scratch:  # which, unlike tmp_path, another user can reach
        prefix = install(build, Path(scratch))
        moved = shutil.copytree(db, prefix / "cache")
        library = {"LD_LIBRARY_PATH": prefix / "lib"}
        # Without its records the folder is only a compile cache, whose keys must hold no path.
        (moved / "h100-sxm.json").unlink()
        assert one_gemm(cli, prefix / "tests/c_one_gemm", moved, "prepare", env=library)["compiled"] == 0
        for path in (prefix, *prefix.rglob("*")):
            path.chmod(0o555)
        card = type(cli)(cli.environment, [prefix / "bin/gemmtune", "emulate", "--device", "h100-sxm", "--"])
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
        settings = library | {"GEMMTUNE_ON_MISS": "require"}
        result = one_gemm(card, prefix / "tests/c_one_gemm", moved, env=settings, cwd=prefix, **user)
        assert (result["hits"], result["compiled"], result["unsaved"]) == (1, 0, 0)


def test_a_winner_is_stored_by_name_and_not_by_its_rank(cli, build, db):
    cli("tune", *LAYER, *PREPARE, "--db", db)
    contents = json.loads((db / "h100-sxm.json").read_text())
    (record,) = contents["records"]
    last = record["runners_up"].pop()
    record["runners_up"].append({field: record[field] for field in last})
    record.update(last, variant=dict(reversed(last["variant"].items())))
    (db / "h100-sxm.json").write_text(json.dumps(contents))
    served = one_gemm(cli.on("h100-sxm"), build / "tests/c_one_gemm", db, env=SERVE)["report"]
    assert (served["variant"], served["binaries"]) == (last["variant"], last["binaries"])


def test_a_build_with_one_kernel_changed_doubts_only_that_kernels_times(cli, build, root, db, tmp_path):
    card = cli.on("h100-sxm")
    timed = one_gemm(card, build / "tests/c_one_gemm", db)["report"]
    cli("tune", "4x32x32", "--dtype", "f32", *PREPARE, "--db", db)
    kernel = timed["variant"]["kernel"]
    # The sources are embedded as text, so another build is one changed comment away.
    comment = next(root.glob(f"kernels/*/{kernel}.cu")).read_bytes().split(b"\n")[0]
    prefix = install(build, tmp_path / "upgraded")
    for program in (prefix / "bin/gemmtune", *prefix.glob("lib/libgemmtune.so*")):
        assert comment in program.read_bytes()
        program.write_bytes(program.read_bytes().replace(comment, comment.swapcase()))

    records = json.loads(cli.run(prefix / "bin/gemmtune", "db", "list", "--db", db, "--json").stdout)["records"]
    assert sorted((record["variant"]["kernel"] == kernel, record["stale"]) for record in records) == [
        (False, False),
        (True, True),
    ]
    upgraded = {"LD_LIBRARY_PATH": prefix / "lib"}
    for settings in (SERVE, {"GEMMTUNE_ON_MISS": "require"}):
        served = one_gemm(card, prefix / "tests/c_one_gemm", db, env=upgraded | settings)
        assert (served["report"]["variant"], served["timed"]) == (timed["variant"], 0)
    assert served["compiled"] > 0
    assert one_gemm(card, prefix / "tests/c_one_gemm", db, "tune", env=upgraded)["timed"] > 0


def test_a_record_for_aligned_operands_does_not_serve_others(cli, db):
    cli("tune", *LAYER, *PREPARE, "--db", db)
    cli("db", "coverage", *LAYER, "--device", "h100-sxm", "--db", db)
    cli("db", "coverage", *LAYER, "--lda", 137, "--device", "h100-sxm", "--db", db, status=1)


def test_a_table_for_unfused_layers_covers_none_of_a_fused_engines_log(cli, db, tmp_path):
    for name, n in (("table", 2624), ("log", 2688)):
        (tmp_path / name).write_text(f"GemmTunableOp_float_TN,tn_{n}_4_32_ld_32_32_{n}\n")
    cli("tune", tmp_path / "table", *PREPARE, "--db", db)
    report = cli.json("db", "coverage", tmp_path / "log", "--device", "h100-sxm", "--db", db, status=1)
    assert (report["coverage"], report["call_coverage"], report["missing"][0]["problem"]["n"]) == (0, 0, 2688)
    assert cli.json("db", "coverage", tmp_path / "table", "--device", "h100-sxm", "--db", db)["coverage"] == 1


@pytest.mark.slow
def test_llama_3_1_8b_is_prepared_with_no_gpu_for_every_token_count(cli, build, db, tmp_path):
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"model_type": "llama", "num_hidden_layers": 32, "vocab_size": 128256, **sizes}))
    cli("tune", config, "--tokens", "1..16384", *PREPARE, "--db", db, timeout=1800)
    every = ",".join(map(str, range(1, 16385)))
    coverage = ("db", "coverage", config, "--tokens", every, "--device", "h100-sxm", "--db", db)
    assert cli.json(*coverage, env=SERVE, timeout=1800)["covered"] == 5 * 16384
    unlisted = cli.on("h100-sxm").run(
        build / "tests/c_one_gemm", "gemm", "nt", 72, 136, 48, env={"GEMMTUNE_DB": db, **SERVE}
    )
    assert (json.loads(unlisted.stdout)["status"], "no record for 48x72x136" in unlisted.stderr) == ("miss", True)
