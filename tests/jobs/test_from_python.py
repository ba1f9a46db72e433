"""gemmtune.tune and gemmtune.workload do what the commands of those names do, through the C interface."""

import ctypes
import json
import shutil
import sys

import numpy
import pytest

import gemmtune
from gemmtune import _abi, _flags, _library, _tuning
from support import surface

PREDICT = {"device": "a100-sxm-80", "effort": "quick"}
MODEL = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 3,
    "vocab_size": 256,
    "torch_dtype": "bfloat16",
}


def as_flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(MODEL))
    return tmp_path / "config.json"


@pytest.fixture
def python(cli, root, db):
    def run(code, *emulator, **variables):
        environment = {"GEMMTUNE_DB": db, "GEMMTUNE_EFFORT": "quick", "PYTHONPATH": root / "tests", **variables}
        code = f"import gemmtune, json, os\nfrom support.processes import helpers_of\n{code}"
        return json.loads(cli.on("h100-sxm", *emulator).run(sys.executable, "-c", code, env=environment).stdout)

    return run


def test_every_flag_is_a_keyword(cli):
    [(_, flags)] = surface.flags(cli, "tune")
    keywords = {flag[2:].replace("-", "_") for flag in flags} - {"", "help", "json"}
    assert keywords == _tuning.RunOptions.__annotations__.keys()


def test_several_cards_are_prepared_and_checked_as_by_the_command(cli, db, tmp_path):
    described = tmp_path / "card.json"
    described.write_text(json.dumps(gemmtune.probe("l4")))
    assert gemmtune.probe(described)["sms"] == 58
    cards, flags = ["a10g", described], ["--device", "a10g", "--device", described, "--db", db]
    report = gemmtune.tune(["16x64x64"], device=cards, db=db, effort="quick")
    assert [each["device"] for each in report["devices"]] == ["a10g", "l4"]
    covered = gemmtune.db.coverage("16x64x64", device=cards, db=db)
    assert covered["passed"]
    assert covered == cli.json("db", "coverage", "16x64x64", *flags)
    assert not gemmtune.db.coverage("16x64x64", device=[*cards, "h20"], db=db)["passed"]

    upper = tmp_path / "upper"
    assert gemmtune.tune(16, 64, 64, device="a10g", db=upper, base_db=db, effort="quick")["compiled"] == 0
    with pytest.raises(ValueError, match="h1000"):
        gemmtune.tune(16, 64, 72, device=["a10g", "h1000"], db=tmp_path / "unmade")
    assert not (tmp_path / "unmade").exists()


def test_a_workspace_limit_may_be_a_size_as_the_flag_s_is(cli, db):
    for size in ("32MiB", "1.5 GB", "2k", "0"):
        options = {"workspace_bytes": size, "db": db, **PREDICT}
        ours = gemmtune.tune(["16x64x64"], **options)["results"][0]["problem"]
        assert ours == cli.json("tune", "16x64x64", *as_flags(options))["results"][0]["problem"]
    with pytest.raises(ValueError, match="workspace_bytes is '32 MiBs', but must be an integer, or a size"):
        gemmtune.tune("16x64x64", workspace_bytes="32 MiBs", **PREDICT)


def test_a_model_is_tuned_as_by_the_command(cli, db, config):
    options = {"tokens": "1,2", "tp": 2, "shard": "1/2", "workspace_bytes": 0, "cublaslt": "off", "db": db, **PREDICT}
    ours = gemmtune.tune(str(config), **options)
    assert len(ours["results"]) > 1
    assert all(result["problem"]["workspace_bytes"] == 0 and result["name"] for result in ours["results"])
    assert cli.json("tune", config, *as_flags(options)) == {**ours, "compiled": 0}
    assert gemmtune.tune([config], **options | {"tokens": [1, 2], "cublaslt": False}) == {**ours, "compiled": 0}


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "tf32", "layout": "TN", "order": "column_major"},
        {"dtype": "double", "align_a": 8, "beta": 0.5, "ldc": 70, "ldd": 72},
        {"dtype": "fp8", "b_dtype": "e5m2", "scale_a": "1x128", "scale_b": "128x128", "batch": 3},
        {"bias": True, "bias_dtype": "float", "activation": "swish", "out_dtype": "single"},
    ],
    ids=lambda options: next(iter(options.values())),
)
def test_one_shape_takes_the_commands_spellings(cli, options):
    [expected] = cli.json("workload", "8x64x256", *as_flags(options))["problems"]
    assert gemmtune.workload("8x64x256", **options)["problems"] == [expected]
    with _tuning.context_with(device="h100-sxm") as context:
        function = _library.library["gemmtune_candidates"]
        function.argtypes = (
            ctypes.c_void_p,
            ctypes.POINTER(_abi.Problem),
            ctypes.c_int32,
            ctypes.POINTER(ctypes.c_void_p),
        )
        keyed = _library.call_for_json(function, context, _tuning._problem(8, 64, 256, options), 1)["problem"]
    assert keyed | {"count": 1} == expected


def test_one_shape_returns_what_it_always_has(db):
    options = {"dtype": numpy.float32, "beta": numpy.float32(1), "ldc": 9, "force": False, "db": db, **PREDICT}
    report = gemmtune.tune(8, 8, 8, **options)
    assert list(report) == ["results", "compiled", "timed", "unsaved"]
    problem = report["results"][0]["problem"]
    assert (problem["a"], problem["align_c"], "align_d" in problem, "count" in problem) == ("f32", 4, False, False)


def test_files_are_read_as_by_the_command(cli, tmp_path, config):
    rows = [f'{m};64;64;"a;\n{m}"' for m in range(1, 601)]
    (tmp_path / "list.csv").write_bytes("\r\n".join(["m;n;k;name", *rows, "x;1;1;\xe9"]).encode("latin-1"))
    inputs = [str(tmp_path / "list.csv"), str(config), "4x4x4"]
    ours = gemmtune.workload(inputs, tokens=range(1, 65), dtype=numpy.float16)
    assert ours == cli.json("workload", *inputs, "--tokens", "1..64", "--dtype", "f16")
    assert (ours["problems"][599]["name"], ours["skipped"][0]["line"]) == ("a;\n600", 1202)


def test_a_path_is_a_file_whatever_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "4x4x4").write_text("m,n,k\n5,6,7\n")
    assert gemmtune.workload((tmp_path / "4x4x4").relative_to(tmp_path))["problems"][0]["m"] == 5


@pytest.mark.parametrize(
    ("inputs", "options", "exception", "message"),
    [
        ("absent.csv", {}, ValueError, "absent.csv: there is no such file"),
        ("8x8x8", {"tokens": 4}, ValueError, "applies only to files"),
        ("8x8x8", {"shard": "3/2"}, ValueError, 'shard is "3/2"'),
        ("8x8x8", {"shard": ""}, ValueError, "shard is empty"),
        ("8x8x8", {"gpu": 0}, ValueError, "gpu and device"),
        ("8x8x8", {"total_budget_ms": 0}, ValueError, "total_budget_ms is 0"),
        ("8x8x8", {"dtype": ""}, ValueError, "must be NAME=VALUE"),
        ("a.csv", {"tokens": []}, ValueError, "tokens is empty"),
        ("a.csv", {"token": 1}, TypeError, "token is not a keyword"),
        (["8x8x8", 8], {}, TypeError, "an input is 8"),
    ],
)
def test_mistakes(db, inputs, options, exception, message):
    with pytest.raises(exception, match=message):
        gemmtune.tune(inputs, **{"db": db, **PREDICT, **options})


def test_the_c_interface_names_its_mistakes():
    def parse(*flags):
        listed = (ctypes.c_char_p * (len(flags) + 1))(*flags)
        _library.check(_library.library.gemmtune_problem_parse(b"8x8x8", listed, _abi.Problem()))

    parse(b"out-dtype=f32")
    for flags, message in [
        ([b"dtypes=f16"], '"dtypes" is no flag of a problem; they are .*dtype, b_dtype'),
        ([b"dtype"], "must be NAME=VALUE"),
        ([b"dtype=f16", b"dtype=f32"], "dtype is given twice"),
        ([b"lda=4"], "lda is 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            parse(*flags)
    for workload, message in (None, "workload is NULL"), (_abi.Workload(), "inputs is empty"):
        with pytest.raises(ValueError, match=message):
            _library.call_for_json(_library.library.gemmtune_workload_json, workload)


def test_workers_outlive_a_kernel_that_traps_and_leave_the_caller_its_gpu(python):
    code = """
[result] = gemmtune.tune(["128x128x128"])["results"]
again, forced = gemmtune.tune(["128x128x128"]), gemmtune.tune("128x128x128", force=True, gpu=0)
product = gemmtune.matmul([[2.0]], [[3.0]]).tolist()
print(json.dumps([result["origin"], len(result["failed"]) > 0, again["timed"], forced["timed"] > 0, product]))
"""
    outcome = python(code, "--sms", 4, "--fail", "trap:wgmma", GEMMTUNE_ON_MISS="predict")
    assert outcome == ["emulated", True, 0, True, [[6.0]]]


def test_the_others_are_stored_before_a_failure_is_raised(python):
    code = """
try:
    gemmtune.tune(["400000x400000x64", "33x64x64"])
except MemoryError as error:
    print(json.dumps([str(error), error.report]))
"""
    message, report = python(code)
    assert message.startswith("1 of 2 problems failed, the first being 400000x400000x64")
    assert ([result["problem"]["m"] for result in report["results"]], len(report["errors"])) == ([33], 1)


def test_progress_can_stop_a_run_and_its_workers(python):
    code = """
def observe(stage, done, total):
    if stage == "tuning":
        workers.extend(helpers_of(os.getpid(), "tune"))
        gemmtune.tune(["8x8x8"])

workers = []
gemmtune.configure(progress=observe)
try:
    gemmtune.tune(["33x64x64"])
except ValueError as error:
    print(json.dumps([str(error), len(workers), helpers_of(os.getpid(), "tune")]))
"""
    message, *workers = python(code, "--fail", "hang:gemmtune_")
    assert ("progress callback must not" in message, workers) == (True, [1, []])


def test_a_library_with_no_helper_tunes_in_the_process(python, build, tmp_path):
    (tmp_path / "list.csv").write_text("m,n,k\n33,64,64\n")
    code = f"""
report = gemmtune.tune(["{tmp_path}/list.csv"])
print(json.dumps([report["results"][0]["origin"], report["timed"] > 0]))
"""
    library = shutil.copy(build / "lib/libgemmtune.so", tmp_path)
    assert python(code, GEMMTUNE_LIBRARY=library, VIRTUAL_ENV=sys.prefix) == ["emulated", True]


def test_the_typed_keywords_are_flags_that_the_library_has():
    flags = _library.call_for_json(_library.library.gemmtune_problem_flags_json)["flags"]
    assert _flags.ProblemOptions.__annotations__.keys() <= flags.keys()
    assert "bf16 e4m3" in flags["dtype"]
