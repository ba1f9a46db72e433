"""Processes that share a database folder: crowds, kills, and a disk that fails. See bad_storage.c for the faults."""

import errno
import fcntl
import itertools
import json
import shutil
import signal

import pytest

from support.ranks import K, preloading

WRITES = "create,write,fsync,flock,rename,unlink"
NAME = "h100-sxm_sm90x2.emulated"
# Far enough apart that no record serves another, and alike enough to share their kernels.
OLD, JOURNALLED, NEW = [4, 32], [4, 48], [4, 64]


def stored(cli, db):
    """The shapes that a reader finds, after checking that every file parses."""
    for path in db.glob("*.json"):
        json.loads(path.read_text())
    return sorted(
        [record["problem"]["m"], record["problem"]["n"]] for record in cli.json("db", "list", "--db", db)["records"]
    )


def files(db):
    return {path.name: path.read_bytes() for path in db.iterdir() if path.suffix in (".json", ".journal")}


@pytest.fixture(scope="module")
def original(ranks, tmp_path_factory):
    """A folder with one record in its file, one in its journal, and the kernels of a third."""
    db = tmp_path_factory.mktemp("original")
    ranks.run(db, NEW)
    (db / f"{NAME}.json").unlink()
    ranks.run(db, OLD)
    ranks.run(db, JOURNALLED, fault=f"rename 0 {errno.EIO}")
    assert sorted(files(db)) == [f"{NAME}.journal", f"{NAME}.json"]
    return db


@pytest.fixture
def fresh(original, tmp_path):
    def copy():
        shutil.rmtree(tmp_path / "db", ignore_errors=True)
        return shutil.copytree(original, tmp_path / "db")

    return copy


@pytest.fixture
def run(ranks):
    return ranks.run


@pytest.mark.parametrize(
    ("calls", "fault"),
    [
        (WRITES, "kill"),
        (WRITES, errno.ENOSPC),
        ("write", "torn"),
        ("flock", errno.ENOLCK),
        ("rename,unlink", -errno.ENOENT),
        pytest.param("any", errno.EIO, marks=pytest.mark.slow),
        pytest.param("any", "kill", marks=pytest.mark.slow),
    ],
)
def test_any_one_step_of_saving_may_fail(cli, run, fresh, calls, fault):
    reported = 0
    for step in itertools.count(1):
        db = fresh()
        outcome = run(db, NEW, fault=f"{calls} {step} {fault}")
        if not outcome.faults:
            break
        assert outcome.status == (-signal.SIGKILL if fault == "kill" else 0), (step, outcome)
        found = stored(cli, db)
        assert all(shape in found for shape in [OLD, JOURNALLED, *outcome.acknowledged]), (step, outcome)
        reported += len(outcome.unsaved)
        # A record that missed its first chance is saved when the process ends.
        assert fault == "kill" or NEW in found, (step, outcome)
        if fault in ("kill", "torn"):
            assert run(db, NEW).acknowledged == [NEW]
            assert stored(cli, db) == [OLD, JOURNALLED, NEW]
            assert list(files(db)) == [f"{NAME}.json"]
    assert step > 2
    assert reported > 0 or fault in ("kill", -errno.ENOENT)


@pytest.mark.parametrize(
    "fault",
    [
        f"write 0 {errno.ENOSPC}",
        f"create,mkdir 0 {errno.EROFS}",
        f"flock 0 {errno.ENOLCK}",
        f"pread 0 {errno.EIO}",
        f"any 0 {errno.ESTALE}",
    ],
)
def test_on_a_disk_that_keeps_failing_the_gemm_runs_and_the_old_data_is_intact(run, fresh, fault):
    db = fresh()
    before = files(db)
    outcome = run(db, NEW, NEW, fault=fault)
    assert (outcome.status, outcome.unsaved, outcome.acknowledged) == (0, [NEW], [NEW])
    assert files(db) == before
    assert not list(db.rglob("*.unfinished"))


@pytest.mark.parametrize("call", ["fsync", "close"])
def test_a_write_that_fails_late_is_not_acknowledged(run, fresh, call):
    db = fresh()
    before = files(db)[f"{NAME}.json"]
    assert run(db, NEW, fault=f"{call} 0 {errno.EIO}").unsaved == [NEW]
    assert files(db)[f"{NAME}.json"] == before


def test_short_reads_and_writes_change_nothing(run, fresh):
    run(db := fresh(), NEW)
    expected = files(db)
    assert run(fresh(), NEW, fault="pread,write 0 short").acknowledged == [NEW]
    assert files(db) == expected


def test_a_stale_handle_on_a_records_file_is_no_miss(run, fresh):
    db = fresh()
    for step in itertools.count(1):
        outcome = run(db, OLD, JOURNALLED, on_miss="require", fault=f"open,pread {step} {errno.ESTALE}", within="/h100")
        assert (outcome.status, outcome.acknowledged) == (0, [OLD, JOURNALLED]), step
        if not outcome.faults:
            break
        fresh()
    assert step > 8


def test_a_record_whose_kernels_found_no_room_is_reported(run, tmp_path):
    outcome = run(tmp_path, NEW, fault=f"write 0 {errno.ENOSPC}", within="/kernels")
    assert (outcome.status, outcome.unsaved) == (0, [NEW])
    assert list((tmp_path / "kernels").iterdir()) == []


def test_a_rewrite_keeps_the_files_permissions(run, fresh):
    file = fresh() / f"{NAME}.json"
    file.chmod(0o660)
    run(file.parent, NEW)
    assert (len(json.loads(file.read_text())["records"]), file.stat().st_mode & 0o777) == (3, 0o660)


def test_32_processes_save_at_once_and_one_is_killed_at_each_step(cli, ranks, db):
    ranks.run(db, [4, 16], multiplies=False)
    jobs = [
        {"db": db, "shapes": [[4, 16 * (2 * rank + turn)] for turn in (2, 3)], "multiplies": False, "within": "/h100"}
        for rank in range(32)
    ]
    for rank, job in enumerate(jobs[:24]):
        # Waiting for the lock takes any number of calls, so those are left out of the count.
        job["fault"] = f"create,write,fsync,rename,unlink {1 + rank % 12} kill"
    seen = []

    def read():
        found = stored(cli, db)
        assert all(shape in found for shape in seen)
        seen[:] = found

    outcomes = ranks.run_together(jobs, meanwhile=read)
    assert [(outcome.status, len(outcome.acknowledged)) for outcome in outcomes[24:]] == [(0, 2)] * 8
    assert sum(outcome.status == -signal.SIGKILL for outcome in outcomes) >= 12
    assert {outcome.status for outcome in outcomes} == {0, -signal.SIGKILL}
    assert not any(outcome.unsaved for outcome in outcomes)
    seen += [shape for outcome in outcomes for shape in outcome.acknowledged]
    read()
    cli("db", "verify", "--db", db)


@pytest.mark.slow
def test_16_processes_compile_into_one_cold_folder(cli, ranks, tmp_path):
    count = 16
    shapes = [[4, 16 * (rank + 2)] for rank in range(count)]
    jobs = [{"db": tmp_path, "shapes": [[4, 16], shape]} for shape in shapes]
    # These die halfway through a kernel's file, and while they hold the lock.
    doomed = [{"db": tmp_path, "shapes": [[4, 16]], "fault": "write 1 kill"}]
    doomed += [{"db": tmp_path, "shapes": [[4, 16], [4, 1024]], "fault": "write 1 kill", "within": "/h100"}]
    outcomes = ranks.run_together(jobs + doomed)
    assert [(outcome.status, len(outcome.acknowledged)) for outcome in outcomes[:count]] == [(0, 2)] * count
    assert outcomes[-1].status == -signal.SIGKILL
    assert stored(cli, tmp_path) == [[4, 16], *shapes]
    cli("db", "verify", "--db", tmp_path)


@pytest.mark.slow
def test_a_writer_that_is_stopped_holds_up_a_gemm_for_a_minute_at_most(run, fresh):
    db = fresh()
    with (db / f"{NAME}.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert run(db, NEW, abruptly=True).unsaved == [NEW]


@pytest.fixture
def failing(cli, build):
    """Runs the command with a fault on the files under a path."""

    def run(fault, path, *arguments):
        settings = {**preloading(build, cli.environment), "BAD_STORAGE": f"{fault} {path}"}
        return cli(*arguments, env=settings, status=None, timeout=60)

    return run


@pytest.mark.parametrize(
    "fault", [pytest.param(f"open,pread,fstat {{}} {errno.EIO}", marks=pytest.mark.slow), WRITES + " {} kill"]
)
def test_pruning_loses_nothing_when_a_step_fails(cli, failing, fresh, fault):
    for step in itertools.count(1):
        db = fresh()
        done = failing(fault.format(step), db, "db", "prune", "--db", db)
        assert cli.json("db", "verify", "--db", db)["records"] == 2, step
        if not done.stdout.startswith("fault "):
            break
    assert step > 5


@pytest.mark.slow
def test_a_merge_that_is_killed_at_any_step_can_be_repeated(cli, failing, original, tmp_path):
    for step in itertools.count(1):
        (db := tmp_path / str(step)).mkdir()
        if failing(f"{WRITES} {step} kill", db, "db", "merge", original, "--db", db).returncode == 0:
            break
        cli("db", "verify", "--db", db)
        cli("db", "merge", original, "--db", db)
        assert cli.json("db", "verify", "--db", db)["records"] == 2
    assert step > 10


def test_a_rename_that_worked_is_no_failure_whatever_it_reports(failing, original, tmp_path):
    done = failing(f"rename 0 {-errno.ENOENT}", tmp_path, "db", "merge", original, "--db", tmp_path)
    assert (done.returncode, done.stdout.split("\n")[0]) == (0, "fault rename")


def test_a_read_only_folder_with_a_journal_needs_no_writing(cli, failing, db):
    command = ("tune", f"4x16x{K}", "--dtype", "f32", "--device", "h100-sxm", "--effort", "quick", "--db", db)
    assert failing(f"rename 0 {errno.EIO}", db / "h100", *command).returncode == 1
    assert failing(f"create 0 {errno.EROFS}", db, *command).returncode == 0
    assert list(files(db)) == ["h100-sxm.journal"]


def test_a_recording_outlasts_a_full_disk_and_earlier_runs(cli, run, fresh):
    db = fresh()
    recording = db / "calls.jsonl"
    for shape in (OLD, JOURNALLED):
        assert run(db, shape, record=recording, fault="write 0 torn", within="/calls").status == 0
    run(db, OLD, OLD, record=recording)
    # Its counts are written even though its journal cannot be folded.
    run(db, NEW, NEW, NEW, record=recording, fault=f"rename 0 {errno.EIO}")
    problems = cli.json("workload", recording)["problems"]
    assert [(problem["n"], problem["count"]) for problem in problems] == [(OLD[1], 2), (NEW[1], 3)]
