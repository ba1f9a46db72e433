import re

FLOORS = {
    "base": 0,
    "model": 1,
    **dict.fromkeys(["catalog", "db", "jit", "gpu", "workload"], 2),
    **dict.fromkeys(["plan", "store", "weights"], 3),
    "tune": 4,
    "runtime": 5,
    "jobs": 6,
    "bench": 7,
    "api": 8,
}
# What the helper program may use. The command line may use every module but the C boundary.
HELPER_MODULES = {"base", "jit", "jobs", "bench"}


def includes(folder):
    for path in folder.rglob("*"):
        if path.suffix in (".cpp", ".hpp", ".h", ".cu", ".cuh"):
            for target in re.findall(r'^#include ["<]([^">]+)', path.read_text(), re.MULTILINE):
                yield path, target


def test_every_module_has_a_floor(root):
    assert {path.parent.name for path in root.glob("src/*/*.cpp")} == set(FLOORS)


def test_includes_point_down_only(root):
    upward = [
        f"{path.relative_to(root)} includes {target}"
        for module, floor in FLOORS.items()
        for path, target in includes(root / "src" / module)
        if (other := target.split("/")[0]) != module and (FLOORS.get(other, -1) >= floor or other in ("..", "tools"))
    ]
    assert upward == []


def test_the_programs_stand_on_the_library_and_nothing_stands_on_them(root):
    allowed = {"cli": {*FLOORS, "cli", "gemmtune"} - {"api"}, "helper": HELPER_MODULES}
    ours = {*FLOORS, *allowed, "emulator", "tools", ".."}
    wrong = [
        f"{path.relative_to(root)} includes {target}"
        for folder, modules in allowed.items()
        for path, target in includes(root / "tools" / folder)
        if target.split("/")[0] in ours - modules
    ]
    wrong += [str(path) for path, target in includes(root / "src") if target.split("/")[0] in allowed]
    assert wrong == []


def test_the_command_line_starts_no_process_and_launches_no_kernel(root):
    machinery = r"base/(helper|channel|packing)|jobs/(pool|worker|packing)|gpu/(driver|resources)|plan/|tune/scratch"
    machinery += r"|spawn\.h|poll\.h|sys/(socket|wait)|thread$|dlfcn|cuda|nvrtc"
    assert [(path.name, target) for path, target in includes(root / "tools/cli") if re.match(machinery, target)] == []


def test_describing_work_needs_no_cuda_header(root):
    folders = [root / "kernels", *(root / "src" / module for module in ("base", "model", "catalog", "db", "workload"))]
    assert [path for folder in folders for path, target in includes(folder) if re.match("cuda|nvrtc", target)] == []
