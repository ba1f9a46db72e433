"""Files of each released format, which every later release must read. Never change what is in golden/; add a folder.

golden/1 is format 1 as release 0.1 wrote it, and golden/1-0.2 has what release 0.2 added to that format.

fields/      each field and value that the release added to the schema, and a journal. No card gave its times
calls.jsonl  a recording of those problems
prepared/    what `gemmtune tune --device h100-sxm` made, less the compile cache's index
serve.py     a program that runs the problems of prepared/. Release 0.1's are plain enough to need none

unreleased/, beside golden/, has invented records with the fields and values that have been added since the latest
release, and a plain one to copy. Add to it with the schema. A release moves its records into a new folder of golden/.
"""

import json
import shutil
import sys
from pathlib import Path

import jsonschema
import pytest

RELEASES = sorted((Path(__file__).parent / "golden").iterdir())
UNRELEASED = Path(__file__).parent / "unreleased"


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def golden(request, tmp_path):
    """A copy, since a command may fold the journal."""
    return shutil.copytree(request.param, tmp_path / "golden")


@pytest.fixture(scope="module")
def schema(root):
    return json.loads((root / "tuning_db/schema.json").read_text())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def as_written(folder):
    """Each record as `db list` must show it, read here with no help from the library."""
    records = {}
    for file in folder.glob("*.json"):
        contents = json.loads(file.read_text())
        for line in lines(journal) if (journal := file.with_suffix(".journal")).exists() else []:
            contents["records"].append(line) if "problem" in line else contents["provenance"].update(line["provenance"])
        for record in contents["records"]:
            shown = {"provenance": contents["provenance"][record["provenance"]], "device": contents["device"]["id"]}
            record.pop("checksum", None)
            records[file.name, json.dumps(record["problem"])] = record | shown | {"file": file.name}
    return records


def as_listed(cli, folder, fields):
    records = cli.json("db", "list", "--db", folder)["records"]
    known = ({field: value for field, value in record.items() if field in fields} for record in records)
    return {(record["file"], json.dumps(record["problem"])): record for record in known}


def check_round_trip(cli, original, tmp_path):
    expected = as_written(original)
    fields = {field for record in expected.values() for field in record}
    folder = shutil.copytree(original, tmp_path / "copy")
    assert as_listed(cli, folder, fields) == expected != {}
    cli("db", "prune", "--db", folder)
    cli("db", "merge", original, "--db", tmp_path / "merged")
    for rewritten in (folder, tmp_path / "merged"):
        assert not list(rewritten.glob("*.journal"))
        assert as_written(rewritten) == as_listed(cli, rewritten, fields) == expected


@pytest.mark.parametrize("part", ["fields", "prepared"])
def test_it_opens_whole_and_survives_a_rewrite(cli, golden, part, tmp_path):
    check_round_trip(cli, golden / part, tmp_path)


def test_the_unreleased_fields_match_the_schema_and_survive_a_rewrite(cli, schema, tmp_path):
    jsonschema.validate(json.loads((UNRELEASED / "h100-sxm.json").read_text()), schema)
    check_round_trip(cli, UNRELEASED, tmp_path)


def test_it_matches_the_schema(golden, schema):
    for file in golden.glob("*/*.json"):
        jsonschema.validate(json.loads(file.read_text()), schema)
    for path, kind in [
        (golden / "calls.jsonl", "recording_line"),
        (golden / "fields/h100-sxm.journal", "journal_line"),
    ]:
        for line in lines(path):
            jsonschema.validate(line, {"$defs": schema["$defs"], "$ref": f"#/$defs/{kind}"})


def test_the_released_and_the_unreleased_use_every_field_and_value_of_the_schema(schema):
    def named(node):
        if isinstance(node, dict):
            yield from node.get("properties", {})
            # A default is never written.
            written = (value for value in node.get("enum", []) if value not in ("none", node.get("default")))
            yield from (value for value in written if isinstance(value, str))
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else []:
            yield from named(child)

    text = "".join(path.read_text() for folder in (*RELEASES, UNRELEASED) for path in folder.rglob("*.json*"))
    names = set(named(schema))
    assert len(names) > 60
    assert [name for name in names if f'"{name}"' not in text] == []


def test_its_records_serve_its_recording(cli, golden):
    recorded = lines(golden / "calls.jsonl")
    problems = cli.json("workload", golden / "calls.jsonl")["problems"]
    assert problems == [
        line["problem"] | {"count": sum(other["count"] for other in recorded if other["problem"] == line["problem"])}
        for line in recorded[:-1]
    ]
    near, far = "100x64x64", "200x64x64"
    arguments = (golden / "calls.jsonl", near, far, "--device", "h100-sxm", "--db", golden / "fields")
    missing = cli.json("db", "coverage", *arguments, status=1)["missing"]
    # The others are found, and lack only their kernels.
    assert [miss["problem"]["m"] for miss in missing if miss["reason"] == "no record"] == [200]


RUN = """
import gemmtune, json, ml_dtypes, numpy as np, sys
random = np.random.default_rng(0)
for record in json.loads(sys.argv[1]):
    m, n, k = (record["problem"][size] for size in "mnk")
    x, w = (random.integers(-2, 3, (rows, k)).astype(ml_dtypes.bfloat16) for rows in (m, n))
    exact = x.astype(np.float64) @ w.astype(np.float64).T
    assert np.array_equal(gemmtune.matmul(x, w.T).astype(np.float64), exact.astype(x.dtype).astype(np.float64))
print(json.dumps(gemmtune.stats()))
"""


def test_a_folder_that_it_prepared_runs_with_no_compiler(cli, golden):
    folder = golden / "prepared"
    records = list(as_written(folder).values())
    assert cli.json("db", "verify", "--db", folder)["records"] == len(records) > 0
    settings = {"GEMMTUNE_DB": folder, "GEMMTUNE_NVRTC": "none", "GEMMTUNE_ON_MISS": "require"}
    program = [golden / "serve.py"] if (golden / "serve.py").exists() else ["-c", RUN, json.dumps(records)]
    stats = json.loads(cli.on("h100-sxm").run(sys.executable, *program, env=settings).stdout)
    assert (stats["hits"], stats["verified"], stats["compiled"]) == (len(records), len(records), 0)
