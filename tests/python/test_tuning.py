"""probe, tune, frontier, configure and stats."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

import gemmtune
from support.exact import integers

QUICK = {"effort": "quick"}


def python(cli, code, **options):
    return cli.run(sys.executable, "-c", f"import gemmtune, json\n{code}", **options)


def test_import_needs_only_the_standard_library_and_touches_no_gpu(cli):
    code = "import sys; print({'numpy', 'torch'} & set(sys.modules), 'libcuda' in open('/proc/self/maps').read())"
    assert python(cli, code).stdout == "set() False\n"


def test_a_missing_library_is_an_import_error(cli, tmp_path):
    done = python(cli, "", env={"GEMMTUNE_LIBRARY": tmp_path / "none.so"}, status=1)
    assert "ImportError" in done.stderr
    assert "none.so" in done.stderr


def test_the_module_runs_the_command_line(cli):
    assert gemmtune.__version__ in cli.run(sys.executable, "-m", "gemmtune", "--version").stdout


def test_the_registry_needs_no_gpu(cli):
    assert gemmtune.probe("h100-sxm") == cli.json("probe", "--device", "h100-sxm")
    assert gemmtune.probe("b200") in gemmtune.devices()
    with pytest.raises(ValueError, match="h900"):
        gemmtune.probe("h900")


def test_python_and_the_command_line_share_records(cli, db):
    options = {"dtype": "f16", "order": "col", "layout": "tn", "batch": 3, "bias": "per_row", "device": "h100-sxm"}
    ours = gemmtune.tune(96, 16, 64, db=db, **options, **QUICK)
    flags = [word for name, value in (options | QUICK).items() for word in (f"--{name}", value)]
    theirs = cli.json("tune", "96x16x64", "--db", db, *flags)
    assert ours["results"][0]["origin"] == "predicted"
    del theirs["results"][0]["problem"]["count"]  # How often a workload has it.
    assert [theirs["results"][0][key] for key in ("problem", "variant")] == [
        ours["results"][0][key] for key in ("problem", "variant")
    ]
    assert len(cli.json("db", "list", "--db", db)["records"]) == 1
    for shape in (" 96 X 16 \u00d7 64", (96, 16, 64)):
        assert gemmtune.tune(shape, db=db, **options, **QUICK)["results"] == ours["results"]


@pytest.mark.parametrize(
    ("arguments", "options", "exception", "message"),
    [
        (("16x32",), {}, ValueError, 'the shape is "16x32"'),
        ((16, 32), {}, TypeError, "k is None"),
        ((-1, 2, 3), {}, ValueError, "m is -1"),
        ((2**64 + 8, 2, 3), {}, ValueError, "m is 18446744073709551624"),
        ((8, 8, 8), {"dtype": "f17"}, ValueError, 'dtype is "f17"'),
        ((8, 8, 8), {"layout": "xx"}, ValueError, 'layout is "xx"'),
        ((8, 8, 8), {"lda": 4}, ValueError, "lda is 4"),
        ((8, 8, 8), {"dtypes": "f16"}, TypeError, "dtypes is not a keyword"),
        ((8, 8, 8), {"effort": "huge"}, ValueError, "effort is 'huge'"),
        ((8, 8, 8), {"budget_ms": 0}, ValueError, "budget_ms is 0"),
        ((8, 8, 8), {"db": "a\0b"}, ValueError, "db is .* zero byte"),
    ],
)
def test_mistakes(arguments, options, exception, message, db):
    with pytest.raises(exception, match=message):
        gemmtune.tune(*arguments, **{"device": "h100-sxm", "db": db, **options})


def test_with_no_driver_the_error_says_so(cli):
    code = "try: gemmtune.matmul([[1.]], [[1.]])\nexcept gemmtune.Error as error: print(error.status)"
    assert python(cli, code, env={"CUDA_VISIBLE_DEVICES": ""}).stdout == "no_driver\n"


def test_a_second_process_tunes_nothing(cli, db):
    code = "import numpy; a = numpy.ones((40, 32), 'f2'); assert (gemmtune.matmul(a, a.T) == 32).all()\n"
    code += "print(json.dumps(gemmtune.stats()))"
    environment = {"GEMMTUNE_DB": db, "GEMMTUNE_EFFORT": "quick"}
    first, second = (json.loads(python(cli.on("h100-sxm"), code, env=environment).stdout) for _ in range(2))
    assert first["timed"] > 0
    assert (second["compiled"], second["timed"], second["hits"]) == (0, 0, 1)


@pytest.mark.emulated
def test_frontier_has_a_result_for_each_layout(db):
    results = gemmtune.frontier("40x40x32", dtype="f16", db=db, budget_ms=1, **QUICK)["results"]
    assert {result["problem"]["layout"]: result["native"] for result in results} == {
        "nn": False,
        "nt": True,
        "tn": False,
        "tt": False,
    }
    assert gemmtune.probe()["name"].endswith("(emulated)")


def test_frontier_compares_only_times_of_one_origin(cli, db):
    options = {"dtype": "f32", "device": "a100-sxm-80", "db": db, **QUICK}
    gemmtune.tune("8x8x8", **options)
    stored = db / "a100-sxm-80.json"
    stored.write_text(stored.read_text().replace('"predicted"', '"measured"'))
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    for report in gemmtune.frontier("8x8x8", **options), cli.json("frontier", "8x8x8", *flags):
        assert [(result["origin"], result["relative_time"], result["instruction"]) for result in report["results"]] == [
            ("predicted", None, "fma"),
            ("measured", 1, "fma"),
            ("predicted", None, "fma"),
            ("predicted", None, "fma"),
        ]


@pytest.mark.emulated
def test_a_miss_may_be_made_an_error(db):
    gemmtune.configure(db=db, on_miss="require")
    try:
        with pytest.raises(gemmtune.Error) as raised:
            gemmtune.matmul(integers(5, 6), integers(6, 7))
        assert raised.value.status == "miss"
    finally:
        gemmtune.configure()


@pytest.mark.emulated
@pytest.mark.parametrize("exception", [KeyboardInterrupt, ZeroDivisionError])
def test_tuning_reports_progress_lets_threads_run_and_can_be_stopped(exception, db):
    stages, started = [], threading.Event()

    def observe(stage, done, total):
        stages.append((stage, done, total))
        if exception is ZeroDivisionError:
            raise exception
        started.set()

    def interrupt():
        # Without a switch interval this thread runs only while the library has released the GIL.
        started.wait()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    a, interval = integers(40, 32, dtype="float16"), sys.getswitchinterval()
    gemmtune.matmul(a, a.T)
    gemmtune.configure(db=db, on_miss="tune", progress=observe, **QUICK)
    # A script's background jobs inherit an ignored SIGINT, and Python then installs no handler.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(1000)
    try:
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(exception):
            gemmtune.matmul(a, a.T)
        assert stages
        assert all(isinstance(stage, str) and 0 <= done <= total for stage, done, total in stages)
        gemmtune.configure(db=db, on_miss="tune", **QUICK)
        assert gemmtune.tune(40, 40, 32, dtype="f16")["timed"] > 0
    finally:
        sys.setswitchinterval(interval)
        signal.signal(signal.SIGINT, handler)
        gemmtune.configure()


def test_configure_sees_the_present_variables_and_directory(cli, tmp_path, db):
    code = """
import os
for folder in "first", "second":
    os.mkdir(folder)
    os.chdir(folder)
    os.symlink(os.environ["SHARED"], "db")
    gemmtune.configure(record="seen.jsonl", db="db", on_miss="predict")
    gemmtune.matmul([[1.0]], [[1.0]])
    os.chdir("..")
for on_miss in "predict", "require":
    os.environ["GEMMTUNE_ON_MISS"] = on_miss
    gemmtune.configure()
    try:
        print(gemmtune.matmul([[2.0]], [[3.0]]) if on_miss == "predict" else gemmtune.matmul([[2.0, 1]], [[3.0], [1]]))
    except gemmtune.Error as error:
        print(error.status)
"""
    done = python(cli.on("h100-sxm"), code, cwd=tmp_path, env={"SHARED": db, "GEMMTUNE_DB": db})
    assert done.stdout == "[[6.]]\nmiss\n"
    assert all((tmp_path / folder / "seen.jsonl").stat().st_size for folder in ("first", "second"))


def test_the_bar_is_drawn_only_on_a_terminal(cli, db):
    code = "import gemmtune; gemmtune.tune(40, {}, 32, dtype='f16', effort='quick')"
    emulated, environment = cli.on("h100-sxm"), {**cli.environment, "GEMMTUNE_DB": str(db)}
    assert python(emulated, code.format(40), env=environment).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run(emulated.words(sys.executable, "-c", code.format(48)), env=environment, stderr=terminal, check=True)
    os.close(terminal)
    drawn = os.read(screen, 4096).decode()
    os.close(screen)
    assert "gemmtune: " in drawn
    assert drawn.endswith("\r\x1b[K")
