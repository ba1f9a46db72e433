"""The tests themselves: none passes without checking anything, and none is skipped unnoticed."""

import ast
import sys
from pathlib import Path

import pytest

CHECKS = ("assert", "raises", "warns", "fail", "cli")  # that fixture asserts a command's exit status
SKIPPING = {
    "marked": "@pytest.mark.skipif(True, reason='no tool')\ndef test_it(): pass",
    "called": "def test_it(): pytest.skip('no tool')",
    "imported": "pytest.importorskip('no_such_module', reason='no tool')",
}


def names_used(function: ast.FunctionDef) -> set[str]:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    names = {"assert" for node in nodes if isinstance(node, ast.Assert)}
    return names | {getattr(node, "attr", None) or getattr(node, "id", "") for node in nodes}


def unchecking_tests(files: list[Path], support: list[Path]) -> list[str]:
    """Those that neither assert, nor name a function of their own file or of `support` that does."""

    def functions(path: Path) -> list[tuple[str, set[str]]]:
        nodes = ast.walk(ast.parse(path.read_text()))
        return [(node.name, names_used(node)) for node in nodes if isinstance(node, ast.FunctionDef)]

    shared = [function for path in support for function in functions(path)]
    found = []
    for path in files:
        own = functions(path)
        checking = {name for _, used in own + shared for name in used if name.startswith("assert") or name in CHECKS}
        while more := {name for name, used in own + shared if used & checking} - checking:
            checking |= more
        found += [f"{path.name}::{name}" for name, used in own if name.startswith("test_") and not used & checking]
    return found


def test_every_test_checks_something(root: Path, tmp_path: Path) -> None:
    files = sorted(root.glob("tests/**/test_*.py"))
    support = [path for path in root.glob("tests/**/*.py") if path not in files]
    idle = tmp_path / "test_idle.py"
    idle.write_text("def same(x): assert x\ndef test_busy(): same(1)\ndef test_idle(): print(1 == 2)\n")
    assert unchecking_tests([*files, idle], support) == ["test_idle.py::test_idle"]


@pytest.mark.parametrize("way", SKIPPING)
def test_a_skip_fails_on_request_unless_it_is_for_want_of_a_gpu(cli, root: Path, tmp_path: Path, way: str) -> None:
    def run(folder: str, setting: str) -> str:
        file = tmp_path / folder / "test_skipping.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"import pytest\n{SKIPPING[way]}\n")
        command = sys.executable, "-m", "pytest", "-q", "-p", "support.skips", "--rootdir", tmp_path, file
        return cli.run(*command, env={"PYTHONPATH": root / "tests", "GEMMTUNE_TEST_SKIPS": setting}, status=None).stdout

    assert "1 skipped" in run("tests/base", "")
    assert "1 skipped" in run("tests/card", "fail")
    refused = run("tests/base", "fail")
    assert "No skip was expected. Skipped: no tool" in refused
    assert "1 error" in refused or "1 failed" in refused
