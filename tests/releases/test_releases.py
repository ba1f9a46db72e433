"""A program written against any release works with this one. Nothing in a release's folder is ever edited."""

import re
from pathlib import Path

import pytest

import gemmtune
from gemmtune import _abi
from support import surface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/client.c"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def released(release):
    return surface.from_text((release / "surface.txt").read_text())


@each_release
@pytest.mark.parametrize("header", ["then", "now"])
def test_its_client_works(release, header, cli, build, db):
    done = cli.on("h100-sxm", "--sms", 2).run(build / f"tests/client_{release.name}_{header}", env={"GEMMTUNE_DB": db})
    assert done.stdout == f"works with gemmtune {gemmtune.__version__}\n"


@each_release
def test_its_client_calls_every_function_and_all_are_still_exported(release, cli, build):
    functions = {owner[2:] for owner, items in released(release).items() if owner[0] == "C" and "(" in items[0]}
    used = cli.run("nm", "-Duj", build / f"tests/client_{release.name}_then").stdout.split()
    assert {name for name in used if name.startswith("gemmtune_")} == functions
    assert functions <= set(cli.run("nm", "-Dj", "--defined-only", build / "lib/libgemmtune.so").stdout.split())


def test_no_name_number_offset_flag_or_field_has_gone(cli, root, build, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today = surface.today(cli, root, build, db)
    (build / "surface.txt").write_text(surface.as_text(today))  # The next release's.
    assert RELEASES
    for release in RELEASES:
        assert surface.gone(released(release), today) == {}, release.name


# Structs may only grow, and gemmtune_rates, which lies inside another, not even that.
@pytest.mark.parametrize(
    ("struct", "first_size"),
    [("options", 96), ("stats", 88), ("problem", 248), ("operands", 104), ("device", 328), ("rates", 72)],
)
def test_struct_sizes(struct, first_size, cli, root):
    grows = "==" if struct == "rates" else ">="
    for include, relation in (RELEASES[0], "=="), (root / "include", grows):
        source = (
            f'#include <gemmtune/gemmtune.h>\n_Static_assert(sizeof(gemmtune_{struct}) {relation} {first_size}, "");'
        )
        cli.run("cc", "-fsyntax-only", "-I", include, "-xc", "-", input=source)


@each_release
@pytest.mark.parametrize("struct", [_abi.Options, _abi.Stats, _abi.Problem])
def test_ctypes_has_the_released_offsets(release, struct):
    fields = [
        re.fullmatch(r"(\w+):(.*)@(\d+)", item) for item in released(release)[f"C gemmtune_{struct.__name__.lower()}"]
    ]
    for name, kind, offset in (field.groups() for field in fields):
        assert (getattr(struct, name).offset, getattr(struct, name).size) == (
            int(offset),
            4 if kind == "int32_t" else 8,
        )
