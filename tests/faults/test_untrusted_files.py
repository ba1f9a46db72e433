"""A database folder that is damaged, edited, hostile or from a later release."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.ranks import K

FIRST, SECOND, NEW = [4, 32], [4, 48], [4, 64]
HEADER = '{"format": 1, "device": {"id": "h100-sxm", "compute_capability": "9.0", "sms": 132}'


@pytest.fixture(scope="module")
def original(ranks, tmp_path_factory):
    db = tmp_path_factory.mktemp("original")
    assert ranks.run(db, FIRST, SECOND).status == 0
    return db


@pytest.fixture
def file(original, tmp_path):
    """The JSON file of a copy of that folder."""
    (name,) = (path.name for path in original.glob("*.json"))
    return shutil.copytree(original, tmp_path / "db") / name


def replace(file, old, new):
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new, 1))


def faults(cli, db):
    return " ".join(cli.json("db", "verify", "--db", db, status=1, timeout=30)["faults"])


def listed(cli, db):
    return [record["problem"]["n"] for record in cli.json("db", "list", "--db", db, status=None)["records"]]


DAMAGE = {
    "empty": lambda text: b"",
    "cut in the header": lambda text: text[:40],
    "cut in a record": lambda text: text[:-50],
    "not UTF-8": lambda text: text.replace(b"predicted", b"\xff\xfe", 1),
    "zeros after a power cut": lambda text: text + bytes(4096),
    "a merge conflict": lambda text: text.replace(b'    {"problem"', b'<<<<<<< HEAD\n    {"problem"', 1),
    "deeply nested": lambda text: b'{"a":' + b"[" * 1_000_000,
    "nested behind a comment": lambda text: b'/*"*/{"format":' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_a_warning_and_a_miss_and_is_kept(cli, ranks, file, damage):
    file.write_bytes(damaged := DAMAGE[damage](file.read_bytes()))
    outcome = ranks.run(file.parent, FIRST, SECOND, NEW)
    assert (outcome.status, outcome.acknowledged) == (0, [FIRST, SECOND, NEW])
    assert file.name in outcome.log
    assert ranks.run(file.parent, FIRST, SECOND, NEW, on_miss="require").status == 0
    assert "damaged" in faults(cli, file.parent)
    assert file.read_bytes() == damaged
    cli("db", "prune", "--db", file.parent)
    assert cli.json("db", "verify", "--db", file.parent)["records"] == 3
    assert file.with_name(next(path.name for path in file.parent.glob("*.json.*.damaged"))).read_bytes() == damaged


@pytest.mark.parametrize("step", [97, pytest.param(1, marks=pytest.mark.slow)])
def test_every_truncation_is_found_and_spares_the_whole_records(cli, file, step):
    whole = file.read_bytes()
    for size in range(0, len(whole) - 1, step):
        file.write_bytes(whole[:size])
        report = cli.json("db", "verify", "--db", file.parent, status=1)
        assert report["records"] == sum(b'"problem"' in line for line in whole[:size].split(b"\n")[:-1]), size


@pytest.mark.parametrize(
    "line",
    [b'{"problen":{"m":1}}', b"[1]", b'{"format":1}', b'{"problem":{"m":', b'{"problem":{"m":1}}' + bytes(9), b"\xff"],
)
def test_a_damaged_line_of_the_journal_costs_no_other(cli, ranks, file, line):
    ranks.run(file.parent, NEW, abruptly=True)
    replace(file.with_suffix(".journal"), b'\n{"problem"', b"\n" + line + b'\n{"problem"')
    assert ranks.run(file.parent, FIRST, NEW, on_miss="require").status == 0
    assert not file.with_suffix(".journal").exists()
    json.loads(file.read_text())
    assert listed(cli, file.parent) == [32, 48, 64]


@pytest.mark.parametrize("suffix", [".json", ".journal"])
def test_a_later_format_is_refused_by_name_and_never_written(cli, ranks, file, suffix):
    newer = file.with_suffix(suffix)
    newer.write_text('{"format": 999, "entries": [' + ",".join(["{}"] * 300_000) + "]}\n")
    before = {path: path.read_bytes() for path in (file, newer)}
    outcome = ranks.run(file.parent, NEW)
    assert (outcome.status, outcome.unsaved) == (0, [NEW])
    assert "format is 999" in outcome.log
    assert "format is 999" in cli("db", "prune", "--db", file.parent, status=1, timeout=30).stderr
    assert {path: path.read_bytes() for path in file.parent.glob("*.j*")} == before


def test_another_cards_file_serves_nothing_and_is_never_written(ranks, file):
    replace(file, b'"compute_capability":"9.0"', b'"compute_capability":"8.0"')
    before = file.read_bytes()
    assert "has no record" in ranks.run(file.parent, FIRST, on_miss="require").log
    assert ranks.run(file.parent, FIRST).unsaved == [FIRST]
    assert file.read_bytes() == before


@pytest.mark.parametrize("layout", [{}, {"indent": 2, "sort_keys": True}, {"indent": 1}])
def test_unknown_fields_survive_a_rewrite_in_any_layout(ranks, file, layout):
    contents = json.loads(file.read_text())
    contents = {"records": contents["records"], "format": 1, **contents}
    record = contents["records"][0]
    record["failed"] = [{"variant": {"kernel": "generic"}, "reason": ""}]
    places = [contents, contents["device"], *contents["provenance"].values(), record, record["failed"][0]]
    for place in places:
        place["later"] = {"é\n": [1.5, None]}
    contents["records"].append({**record, "problem": {**record["problem"], "sparsity": "2:4"}})
    file.write_text(json.dumps(contents, **layout))
    assert ranks.run(file.parent, NEW).acknowledged == [NEW]
    rewritten = json.loads(file.read_text())
    assert rewritten["records"].pop(2)["problem"]["n"] == NEW[1]
    assert rewritten == contents


def test_an_edited_record_does_not_run_the_binary_of_what_it_was(cli, ranks, db):
    emulated = cli.on("h100-sxm", "--sms", 2)
    emulated("tune", f"4x32x{K}", "--dtype", "f32", "--layout", "nn", "--effort", "quick", "--db", db)
    (file,) = db.glob("*.json")
    replace(file, b'"layout":"nn"', b'"layout":"nt"')
    edited = file.read_bytes()
    outcome = ranks.run(db, FIRST)
    assert (outcome.status, "fails its checksum" in outcome.log) == (0, True)
    file.write_bytes(edited)
    assert faults(cli, db)
    # Only the checksum stood between the edit and a wrong answer.
    replace(file, b'"checksum"', b'"remark"')
    assert "AssertionError" in ranks.run(db, FIRST).log


def own_binary(file):
    return file.parent / "kernels" / f"{json.loads(file.read_text())['records'][0]['binaries'][0]}.bin"


def make_a_pipe(path):
    path.unlink(missing_ok=True)
    os.mkfifo(path)


BINARY_DAMAGE = {
    "flipped": lambda path: path.write_bytes(path.read_bytes().replace(b"ELF", b"ELG", 1)),
    "truncated": lambda path: os.truncate(path, 100),
    "swapped": lambda path: shutil.copy(next(other for other in path.parent.glob("*.bin") if other != path), path),
    "past the limit": lambda path: os.truncate(path, 1 << 36),
    "a pipe": make_a_pipe,
}


@pytest.mark.parametrize(
    "damage", ["flipped", *(pytest.param(name, marks=pytest.mark.slow) for name in list(BINARY_DAMAGE)[1:])]
)
def test_a_damaged_binary_is_never_loaded_and_is_compiled_again(cli, ranks, file, damage):
    binary = own_binary(file)
    sound = binary.read_bytes()
    BINARY_DAMAGE[damage](binary)
    assert binary.name in faults(cli, file.parent)
    outcome = ranks.run(file.parent, FIRST, nvrtc="none")
    assert binary.name in outcome.log
    assert "must be compiled" in outcome.log
    assert ranks.run(file.parent, FIRST).acknowledged == [FIRST]
    assert binary.read_bytes() == sound


def test_the_manual_says_what_no_hash_can_promise(root):
    for page in ("docs/database.md", "docs/ci.md"):
        assert "folder is code" in (root / page).read_text()


def test_preparing_again_mends_a_damaged_binary(cli, ranks, original, tmp_path):
    shutil.copytree(original / "kernels", tmp_path / "kernels")
    problem = (f"4x32x{K}", "--dtype", "f32", "--device", "h100-sxm", "--db", tmp_path)
    cli("tune", *problem, "--effort", "quick")
    BINARY_DAMAGE["flipped"](own_binary(tmp_path / "h100-sxm.json"))
    assert "damaged" in cli("db", "coverage", *problem, status=1).stdout
    assert cli.json("tune", *problem, "--effort", "quick")["compiled"] == 1
    cli("db", "coverage", *problem)


@pytest.mark.parametrize("index", [b"", b"../../" * 5 + b".. ", b"x" * 100_000])
def test_a_damaged_index_of_the_compile_cache_is_only_a_miss(cli, ranks, file, tmp_path, index):
    for reference in file.parent.glob("kernels/*.ref"):
        reference.write_bytes(index + reference.stem.encode())
    assert ranks.run(file.parent, FIRST, nvrtc="none").status == 0
    cli("db", "merge", file.parent, "--db", tmp_path / "merged")
    cli("db", "prune", "--db", file.parent)
    assert not list(tmp_path.rglob("*.ref"))


@pytest.mark.parametrize("suffix", [".json", ".journal"])
@pytest.mark.parametrize("kind", ["pipe", "device", "folder"])
def test_what_is_no_regular_file_blocks_nothing(cli, ranks, file, suffix, kind):
    (path := file.with_suffix(suffix)).unlink(missing_ok=True)
    {"pipe": os.mkfifo, "device": lambda path: path.symlink_to("/dev/zero"), "folder": os.mkdir}[kind](path)
    assert "not a regular file" in faults(cli, file.parent)
    assert ranks.run(file.parent, NEW).unsaved == [NEW]


def test_no_text_of_a_record_reaches_source_a_path_a_command_or_the_terminal(cli, ranks, file, tmp_path):
    # Each part would show if it were obeyed: as a failed compilation, a new file, or an escape on the terminal.
    text = f'"\n#error obeyed\n$(touch {tmp_path}/obeyed)\x1b[2J/../../obeyed'
    contents = json.loads(file.read_text())
    record = contents["records"][0]
    del record["checksum"]
    changes = [
        {"variant": {"kernel": text}},
        {"variant": record["variant"] | {text: 1}},
        {"variant": record["variant"] | {"tile_m": text}},
        {"binaries": [text]},
        {"verification": {text: record["binaries"][0]}},
        {"verification": dict.fromkeys(record["verification"], text)},
        {"revision": text, "provenance": {"compiler": text}},
        {"failed": [{"variant": {"kernel": text}, "reason": text}]},
        {"problem": record["problem"] | {"activation": text}},
    ]
    for change in changes:
        file.write_text(json.dumps(contents | {"records": [record | change]}))
        outcome = ranks.run(file.parent, FIRST)
        assert outcome.acknowledged == [FIRST]
        shown = [outcome.log]
        for command in (["verify"], ["list"], ["merge", file.parent]):
            done = cli("db", *command, "--db", tmp_path / "merged" if "merge" in command else file.parent, status=None)
            shown += [done.stdout, done.stderr]
        assert not any("\x1b" in part or "does not compile" in part for part in shown), change
    file.write_text(json.dumps(contents | {"device": contents["device"] | {"id": "../obeyed"}}))
    cli("db", "merge", file.parent, "--db", tmp_path / "other")
    assert not list(tmp_path.rglob("*obeyed*"))


def sparse(size, start=""):
    def write(path):
        path.write_text(start)
        os.truncate(path, size)

    return write


def records(count, line):
    opening = HEADER + ',\n"records": [\n'
    return lambda path: path.write_text(opening + ",\n".join(line(index) for index in range(count)) + "\n]\n}\n")


def holding(value):
    return lambda path: path.write_text(f'{HEADER}, "records": [], "other": {value()}}}')


LIMITS = [
    (".json", "limit of 2 GiB", sparse(3 << 30)),
    (".journal", "limit of 2 GiB", sparse(3 << 30)),
    (".json", "limit of 512 MiB", sparse(1 << 30, HEADER)),
    (".journal", "limit of 16 MiB", sparse(1 << 30)),
    (".json", "nested more than 64", holding(lambda: "[" * 64 + "]" * 64)),
    (".json", "more than 10000 members", holding(lambda: json.dumps(dict.fromkeys(range(10_001))))),
    (".json", "more than 100000 of its lines", records(100_001, lambda _: '{"problem":{}}')),
]
SLOW_LIMITS = [
    (".json", "more than 10000000 values", holding(lambda: "[" + "0," * 10_000_000 + "0]")),
    (".json", "1000000 records", records(1_000_002, lambda m: f'{{"problem":{{"m":{m},"n":1,"k":1,"a":"f16"}}}}')),
]


@pytest.mark.parametrize(
    ("suffix", "message", "write"), LIMITS + [pytest.param(*limit, marks=pytest.mark.slow) for limit in SLOW_LIMITS]
)
def test_a_file_past_a_limit_is_refused_by_that_limit(cli, tmp_path, suffix, message, write):
    write(tmp_path / f"h100-sxm{suffix}")
    assert message in cli("db", "verify", "--db", tmp_path, status=1, timeout=120).stderr


def test_a_decimal_comma_in_the_hosts_locale_changes_no_file(cli, original, tmp_path):
    (tmp_path / "ascii").write_text(
        "<escape_char> /\nCHARMAP\n" + "".join(f"<U{code:04X}> /x{code:02x}\n" for code in range(128)) + "END CHARMAP\n"
    )
    (tmp_path / "source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    # It complains of the categories that are left out.
    subprocess.run(["localedef", "-c", "-f", "./ascii", "-i", "./source", "./comma"], cwd=tmp_path, capture_output=True)
    program = """if True:
        import gemmtune, locale, sys
        locale.setlocale(locale.LC_NUMERIC, sys.argv[1])
        for _ in range(2):
            report = gemmtune.tune(4, 2048, 32, dtype="f32", device="h100-sxm", effort="quick", db=sys.argv[2])
        print(locale.str(0.5), report["results"])
    """
    printed = []
    for name in ("C", "comma"):
        (db := tmp_path / f"{name}.db").mkdir()
        (db / "kernels").symlink_to(original / "kernels")
        printed += cli.run(sys.executable, "-c", program, name, db, env={"LOCPATH": tmp_path}).stdout.split(" ", 1)
    assert printed == ["0.5", printed[1], "0,5", printed[1]]
    assert (tmp_path / "C.db/h100-sxm.json").read_bytes() == (db / "h100-sxm.json").read_bytes()
