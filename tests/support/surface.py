"""What programs can rely on, as today's build has it: names, numbers, offsets, flags and JSON fields.

Each function yields (owner, items). A release keeps them in tests/releases/VERSION/surface.txt.
"""

import ast
import ctypes
import inspect
import re
from pathlib import Path

import gemmtune
from gemmtune import _abi, _explain, _flags, _library, _tuning

SHAPE = "16x64x64"
SMALL = "--effort", "quick", "--budget-ms", 1
MADE_BY_THE_PACKAGE = "DeviceArray", "Error", "Plan"  # No program calls their constructors.


def c_declarations(cli, include):
    header = re.sub(r"/\*.*?\*/", "", (include / "gemmtune/gemmtune.h").read_text(), flags=re.DOTALL)
    for result, name, parameters in re.findall(r"^GEMMTUNE_API ([^(]*?) (\w+)\(([^)]*)\);", header, re.MULTILINE):
        types = [re.sub(r"(?<=[\s*])\w+$", "", text.strip()).strip() for text in parameters.split(",")]
        yield f"C {name}", [f"{result}({','.join(types)})".replace(" ", "_")]
    yield "C macros", re.findall(r"^#define (GEMMTUNE_\w*[^_\W])\b", header, re.MULTILINE)

    lines = [("numbers", f"{name}=%d", name) for name in re.findall(r"(GEMMTUNE_\w+) = ", header)]
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", header, re.DOTALL):
        for kind, fields in re.findall(r"\s*((?:const )?\w+\*?) ([^;]+);", body):
            for field in fields.split(", "):
                offset = f"(int)offsetof({name}, {field.lstrip('*').partition('[')[0]})"
                lines.append((name, f"{field}:{kind.replace(' ', '_')}@%d", offset))
    prints = "".join(f'printf("{owner} {text}\\n", {value});' for owner, text, value in lines)
    source = f"#include <stddef.h>\n#include <stdio.h>\n#include <gemmtune/gemmtune.h>\nint main() {{{prints}}}"
    cli.run("cc", "-I", include, "-xc", "-", "-o", "offsets", input=source)
    for line in cli.run("./offsets").stdout.splitlines():
        yield "C " + line.split()[0], line.split()[1:]


def parameters(function):
    """Those that may be given by position carry it, and those that may be left out their default."""
    arguments = function.args
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    names = [f"{index}:{each.arg}" for index, each in enumerate(arguments.args)]
    names += [each.arg for each in arguments.kwonlyargs]
    texts = [name + (f"={ast.unparse(value)}" if value else "") for name, value in zip(names, defaults, strict=True)]
    return [*texts, f"*{arguments.vararg.arg}"] if arguments.vararg else texts


def python_names(module, names, path):
    """From the source, since the optional modules import large packages. It follows those that `path` imports."""
    for node in ast.parse(Path(path).read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            if imported := [each.name for each in node.names if each.name in names]:
                yield from python_names(module, imported, Path(path).parent / f"{node.module.replace('.', '/')}.py")
        elif isinstance(node, ast.FunctionDef) and node.name in names:
            yield f"Python {module}.{node.name}", parameters(node)
        elif isinstance(node, ast.ClassDef) and node.name in names:
            public = r"[a-zA-Z]|__(call|dlpack|cuda)" + ("" if node.name in MADE_BY_THE_PACKAGE else "|__init")
            for member in node.body:
                if isinstance(member, ast.FunctionDef) and re.match(public, member.name):
                    yield f"Python {module}.{node.name}.{member.name}", parameters(member)
                elif isinstance(member, (ast.Assign, ast.AnnAssign)):
                    yield f"Python {module}.{node.name}", re.findall(r"^[a-zA-Z]\w*", ast.unparse(member))


def python_package():
    yield "Python gemmtune", gemmtune.__all__
    for name in gemmtune.__all__:
        exported = getattr(gemmtune, name)
        yield from python_names("gemmtune", [name], inspect.getfile(exported))
        for base in getattr(exported, "__bases__", ()):
            if base.__module__.startswith("gemmtune."):
                for owner, members in python_names("gemmtune", [base.__name__], inspect.getfile(base)):
                    yield owner.replace(base.__name__, name), members
    yield "Python keywords of tune and frontier", _tuning.TuneOptions.__annotations__
    yield "Python keywords of tune", _tuning.RunOptions.__annotations__
    yield "Python keywords of workload", _flags.WorkloadOptions.__annotations__
    yield "Python keywords of explain", _explain.ExplainOptions.__annotations__
    for module in "db", "ray", "torch":
        path = Path(gemmtune.__file__).with_name(f"{module}.py")
        names = ast.literal_eval(re.search(r"__all__ = (\[.*?\])", path.read_text(), re.DOTALL)[1])
        yield f"Python gemmtune.{module}", names
        yield from python_names(f"gemmtune.{module}", names, path)


def flags(cli, *command):
    options, _, subcommands = cli(*command, "--help").stdout.partition("Subcommands:")
    spellings = re.findall(r"^  (-[-\w,]+)", options, re.MULTILINE)
    yield " ".join(("flags of gemmtune", *command)), ",".join(spellings).split(",")
    for name in re.findall(r"^  (\w+)  ", subcommands, re.MULTILINE):
        yield from flags(cli, *command, name)


def settings(cli, library):
    yield "settings", [name.decode() for name in re.findall(rb"\0(GEMMTUNE_[A-Z_]+)(?=\0)", library.read_bytes())]
    given = "--sms", 1, "--seed", 1, "--driver", 12080, "--strict", "--counters", "-", "--fail", "call:9"
    yield "settings", re.findall(r"^GEMMTUNE_EMULATOR_\w+", cli.on("b200", *given).run("env").stdout, re.MULTILINE)


def candidates(device, dtype, m, b_dtype=None):
    context = _library.call_for_pointer(
        _library.library.gemmtune_context_create, _abi.Options(device=device.encode(), db=b"unused")
    )
    problem = _tuning._problem(m, 4096, 4096, {"dtype": dtype, "b_dtype": b_dtype or dtype})
    function = _library.library["gemmtune_candidates"]
    function.argtypes = ctypes.c_void_p, ctypes.POINTER(_abi.Problem), ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p)
    report = _library.call_for_json(function, context, problem, 200)
    _library.library.gemmtune_context_destroy(context)
    return report


def kernel_parameters():
    on_hopper = ("h100-sxm", "bf16", 1), ("h100-sxm", "f32", 64), ("h100-sxm", "bf16", 1, "packed_int4")
    for case in *on_hopper, ("b200", "bf16", 512), ("rtx-5090", "nvfp4", 512):
        for candidate in candidates(*case)["candidates"]:
            yield f"parameters of {candidate['variant']['kernel']}", candidate["variant"]


def paths(value, path=""):
    """Such as results[].problem.m:number. Objects that are keyed by data, not by field names, are not entered."""
    if isinstance(value, dict) and value and not re.search(r"(variant|verification|sources)$", path):
        return [each for name, field in value.items() for each in paths(field, f"{path}.{name}".lstrip("."))]
    if isinstance(value, list) and value:
        return [each for item in value for each in paths(item, f"{path}[]")]
    kinds = {bool: ":boolean", int: ":number", float: ":number", str: ":text", dict: ":object" if value else ""}
    return [path + kinds.get(type(value), "")]


def json_fields(cli, db, cublaslt):
    Path("shapes.csv").write_text("m,n,k\n16,64,64\n")
    Path("empty").mkdir()
    card, here = cli.on("h100-sxm", "--sms", 2), ("--db", db)
    reports = {
        "probe": cli.json("probe", "--device", "h100-sxm"),
        "devices": cli.json("devices"),
        "workload": cli.json("workload", "shapes.csv"),
        "tune": cli.json("tune", "shapes.csv", "--device", "h100-sxm", "--effort", "quick", *here),
        "explain": cli.json("explain", SHAPE, "--device", "h100-sxm", *here),
        "db coverage": cli.json("db", "coverage", "shapes.csv", "--device", "h100-sxm", *here),
        "db list": cli.json("db", "list", *here),
        "db verify": cli.json("db", "verify", *here),
        "db diff": cli.json("db", "diff", "empty", db),
        "db merge": cli.json("db", "merge", db, "--db", "merged"),
        "db prune": cli.json("db", "prune", "--db", "merged"),
        "report": cli.json("report", "-o", "report.html", *here),
        "frontier": card.json("frontier", SHAPE, *SMALL, *here),
        "bench": card.json("bench", SHAPE, "--effort", "quick", *here, env={"GEMMTUNE_CUBLASLT_LIBRARY": cublaslt}),
        "an error": cli.json("tune", "1x1", status=2),
        "gemmtune_candidates": candidates("h100-sxm", "bf16", 64),
        "Python stats": gemmtune.stats(),
    }
    for name, report in reports.items():
        yield f"JSON of {name}", paths(report)


def today(cli, root, build, db):
    """{owner: its items}. Writes files in the current directory."""
    surface = {}
    for source in (
        c_declarations(cli, root / "include"),
        python_package(),
        flags(cli),
        settings(cli, build / "lib/libgemmtune.so"),
        kernel_parameters(),
        json_fields(cli, db, build / "tests/libtest_cublaslt.so"),
    ):
        for owner, items in source:
            surface.setdefault(owner, {}).update(dict.fromkeys(items))
    return surface


def gone(released, surface):
    """What `surface` lacks. A JSON field that was empty or null may since have got a value."""
    lacking = {owner: set(items) - set(surface.get(owner, ())) for owner, items in released.items()}
    for owner in lacking.keys() & surface.keys():
        if owner.startswith("JSON"):
            lacking[owner] -= {item[: mark.start()] for item in surface[owner] for mark in re.finditer(r"[.:[]", item)}
    return {owner: items for owner, items in lacking.items() if items or owner not in surface}


def as_text(surface):
    return "".join(f"{owner}: {' '.join(items)}".rstrip() + "\n" for owner, items in surface.items())


def from_text(text):
    return {owner: items.split() for owner, _, items in (line.partition(":") for line in text.splitlines())}
