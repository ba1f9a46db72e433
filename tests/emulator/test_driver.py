"""The driver's rules: entry points, contexts, limits, stream order, capture, sticky errors and injected failures."""

import ctypes as c
import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from emulator.harness import LIBRARY, MAX_DYNAMIC_SHARED, DriverError, Gpu, LaunchAttribute, LaunchConfig

WORDS = np.zeros(32, np.uint32)
NO_MAP = (c.c_char * 128)()
NON_BLOCKING = 1
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
INCREMENT = "ld.global.u32 %r0, [%from]; add.u32 %r0, %r0, 1; st.global.u32 [%to], %r0;"
CALLBACK = c.CFUNCTYPE(None, c.c_void_p)


def launch_status(gpu, function, **geometry):
    try:
        gpu.launch(function, [0, 0, NO_MAP], **geometry)
    except DriverError as error:
        return error.code
    return 0


def test_only_the_driver_and_its_inspection_calls_are_exported():
    listing = subprocess.run(["nm", "-D", "--defined-only", LIBRARY], check=True, capture_output=True, text=True)
    names = [line.split()[-1] for line in listing.stdout.splitlines()]
    assert "cuGetExportTable" in names
    assert [name for name in names if not name.startswith(("cu", "gemmtune_emulator_"))] == []


def test_every_card_of_the_registry(root):
    cards = json.loads((root / "tuning_db" / "devices.json").read_text())["devices"]
    gpu = Gpu(",".join(card["id"] for card in cards))
    assert gpu.get("cuDeviceGetCount") == len(cards)
    for ordinal, card in enumerate(cards):
        name = c.create_string_buffer(99)
        gpu.call("cuDeviceGetName", name, 99, ordinal)
        major, minor, sms, shared = (gpu.get("cuDeviceGetAttribute", which, ordinal) for which in (75, 76, 16, 97))
        assert name.value.decode() == card["names"][0] + " (emulated)"
        assert (f"{major}.{minor}", sms, shared) == (
            card["compute_capability"],
            card["sms"],
            card["smem_per_block_bytes"],
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "h900"}, "'h900', which is not one of a100"),
        ({"sms": "0"}, "SMS holds '0'"),
        ({"fail": "x"}, "FAIL holds 'x'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(DriverError, match=f"100: .*{message}"):
        Gpu(**settings)


def test_entry_points_have_versions():
    gpu = Gpu(start=False, driver=12080, fail="missing:cuCtxGetId")

    def resolve(name, version):
        function = c.c_void_p()
        gpu.call("cuGetProcAddress_v2", name.encode(), c.byref(function), version, 0, None)
        return function.value

    def export(name):
        return c.cast(getattr(gpu.library, name), c.c_void_p).value

    assert gpu.get("cuDriverGetVersion") == 12080
    assert resolve("cuMemAlloc", 3020) == export("cuMemAlloc_v2")
    assert resolve("cuStreamGetCtx", 12040) == export("cuStreamGetCtx") != resolve("cuStreamGetCtx", 12050)
    assert resolve("cuLaunchKernelEx", 11050) is resolve("cuCtxGetId", 12000) is resolve("cuNothing", 12000) is None
    with pytest.raises(DriverError):
        resolve("cuInit", 13000)


def test_a_thread_needs_initialisation_and_a_current_context():
    gpu, result = Gpu(start=False), c.byref(c.c_uint64())
    assert gpu.status("cuDeviceGetCount", result) == 3
    gpu.call("cuInit", 0)
    context = gpu.get("cuDevicePrimaryCtxRetain", 0)
    assert gpu.status("cuMemAlloc_v2", result, 4) == 201
    gpu.call("cuCtxPushCurrent_v2", context)
    assert gpu.status("cuMemAlloc_v2", result, 4) == 0
    with ThreadPoolExecutor() as pool:
        assert pool.submit(gpu.status, "cuMemAlloc_v2", result, 4).result() == 201


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_cannot_use_the_driver():
    gpu = Gpu()
    if (child := os.fork()) == 0:
        os._exit(gpu.status("cuInit", 0))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_a_reset_frees_everything_and_changes_the_id():
    gpu = Gpu()

    def context_id():
        value = c.c_uint64()
        gpu.call("cuCtxGetId", gpu.context, c.byref(value))
        return value.value

    before, function = context_id(), gpu.load(gpu.kernel(""))
    gpu.upload(WORDS)
    assert (gpu.count("allocations"), gpu.count("modules")) == (1, 1)
    gpu.call("cuDevicePrimaryCtxReset_v2", 0)
    assert (gpu.count("allocations"), gpu.count("modules")) == (0, 0)
    assert gpu.get("cuDevicePrimaryCtxRetain", 0) == gpu.context
    assert context_id() != before
    assert launch_status(gpu, function) == 400


def test_modules_and_memory_belong_to_one_device():
    gpu = Gpu("a100-sxm-80,h100-sxm")
    first_function, first_memory = gpu.load(gpu.kernel(INCREMENT)), gpu.upload(WORDS)
    gpu.call("cuCtxSetCurrent", gpu.get("cuDevicePrimaryCtxRetain", 1))
    assert gpu.get("cuPointerGetAttribute", 9, gpu.upload(WORDS)) == 1
    assert launch_status(gpu, first_function) == 400
    gpu.launch(gpu.load(gpu.kernel(INCREMENT)), [first_memory, first_memory, NO_MAP])
    assert gpu.status("cuCtxSynchronize") == 700
    assert "memory of device 0" in gpu.last_fault()


@pytest.mark.parametrize(
    ("target", "code"), [("sm_80", 0), ("sm_90", 0), ("sm_90a", 209), ("sm_100f", 0), ("sm_100a", 0), ("sm_120", 209)]
)
def test_which_targets_load(target, code):
    gpu = Gpu("b200")
    assert (
        gpu.status("cuModuleLoadData", c.byref(c.c_void_p()), gpu.kernel("").replace("sm_100a", target).encode())
        == code
    )


def test_cubins_and_damaged_ptx_are_refused():
    gpu, module = Gpu(), c.byref(c.c_void_p())
    assert gpu.status("cuModuleLoadData", module, b"\x7fELF\x02\x01") == 209
    ptx = gpu.kernel(INCREMENT).rstrip()
    for end in range(ptx.index(".entry") + 7, len(ptx), 7):
        assert gpu.status("cuModuleLoadData", module, ptx[:end].encode()) == 218
    assert gpu.status("cuModuleLoadData", module, gpu.kernel("bra nowhere;").encode()) == 218
    assert "no label nowhere" in gpu.last_fault()
    assert gpu.count("modules") == 0


def test_launch_limits():
    gpu = Gpu(sms=16)
    function = gpu.load(gpu.kernel("", directives=".maxntid 256"))
    limits = [
        ({"block": 256}, {"block": 257}, 1),
        ({"grid": (1, 65535)}, {"grid": (1, 65536)}, 1),
        ({"grid": 1}, {"grid": 0}, 1),
        ({"shared": 49152}, {"shared": 49153}, 1),
        ({"grid": 4, "cluster": 2}, {"grid": 3, "cluster": 2}, 912),
        ({"grid": 8, "cluster": 8}, {"grid": 16, "cluster": 16}, 912),
        ({"grid": 128, "block": 256, "cooperative": 1}, {"grid": 129, "block": 256, "cooperative": 1}, 720),
    ]
    for good, bad, code in limits:
        assert (launch_status(gpu, function, **good), launch_status(gpu, function, **bad)) == (0, code), bad
    assert gpu.status("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, 232449) == 1
    gpu.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, 232448)
    gpu.call("cuFuncSetAttribute", function, 14, 1)  # allows clusters of more than 8
    assert launch_status(gpu, function, shared=232448, grid=16, cluster=16) == 0
    config = LaunchConfig((3, 1, 1), (32, 1, 1), 232448, None, (LaunchAttribute * 1)((4, (3, 1, 1))), 1)
    assert gpu.get("cuOccupancyMaxActiveClusters", function, c.byref(config)) == 5


def test_memory_starts_poisoned_and_may_be_huge():
    gpu = Gpu()
    pointer = gpu.get("cuMemAlloc_v2", 40 << 30)
    assert np.isnan(gpu.download(pointer + (39 << 30), np.zeros(8, np.float32))).all()
    gpu.call("cuMemsetD16_v2", pointer + 2, 0x0102, 10 << 30)
    gpu.launch(gpu.load(gpu.kernel(INCREMENT)), [pointer + (33 << 30), pointer + (5 << 30), NO_MAP])
    assert (gpu.download(pointer + (33 << 30), WORDS) == 0x01020103).all()
    assert gpu.status("cuMemAlloc_v2", c.byref(c.c_uint64()), 41 << 30) == 2
    assert gpu.status("cuMemcpyDtoH_v2", WORDS.copy().tobytes(), pointer + (40 << 30) - 4, 8) == 1


@pytest.mark.parametrize(
    ("flags", "event", "expected"), [(0, False, 1), (NON_BLOCKING, False, 0), (NON_BLOCKING, True, 1)]
)
def test_work_that_nothing_waits_for_has_not_run(flags, event, expected):
    gpu = Gpu()
    stream, pointer = gpu.get("cuStreamCreate", flags), gpu.upload(WORDS)
    gpu.launch(gpu.load(gpu.kernel(INCREMENT)), [pointer, pointer, NO_MAP], stream=stream)
    if event:
        gpu.call("cuEventRecord", done := gpu.get("cuEventCreate", 0), stream)
        gpu.call("cuStreamWaitEvent", 0, done, 0)
    assert gpu.download(pointer, WORDS)[0] == expected


def test_pool_memory_lives_in_stream_order():
    gpu = Gpu()
    stream, other = (gpu.get("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    gpu.call("cuMemFreeAsync", gpu.get("cuMemAllocAsync", 128, stream), stream)
    gpu.call("cuStreamSynchronize", stream)
    assert gpu.count("allocations") == 0
    gpu.call("cuMemsetD8Async", gpu.get("cuMemAllocAsync", 128, stream), 0, 128, other)
    assert gpu.status("cuStreamSynchronize", other) == 700


def test_a_host_function_holds_up_its_stream_but_not_the_program():
    gpu, gate, inside = Gpu(), threading.Event(), []
    callback = CALLBACK(lambda _: (gate.wait(60), inside.append(gpu.status("cuCtxSynchronize"))))
    gpu.call("cuLaunchHostFunc", 0, callback, None)
    assert [gpu.status("cuStreamQuery", 0) for _ in range(3)] == [600] * 3
    gate.set()
    gpu.call("cuStreamSynchronize", 0)
    assert inside == [800]


class Capturing:
    """A stream in capture, holding one kernel that adds 1 to `pointer`."""

    def __init__(self, mode=GLOBAL):
        self.gpu = gpu = Gpu()
        self.stream, self.pointer = gpu.get("cuStreamCreate", 0), gpu.upload(WORDS)
        self.module = gpu.get("cuModuleLoadData", gpu.kernel(INCREMENT).encode())
        gpu.call("cuStreamBeginCapture_v2", self.stream, mode)
        gpu.launch(
            gpu.get("cuModuleGetFunction", self.module, b"test"),
            [self.pointer, self.pointer, NO_MAP],
            stream=self.stream,
        )
        self.graph = c.c_void_p()

    def end(self):
        return self.gpu.status("cuStreamEndCapture", self.stream, c.byref(self.graph))

    def instantiate(self):
        assert self.end() == 0
        return self.gpu.get("cuGraphInstantiateWithFlags", self.graph, 0)


def test_a_graph_runs_only_when_launched_and_keeps_its_user_objects():
    capture, destroyed = Capturing(), []
    gpu, destructor = capture.gpu, CALLBACK(destroyed.append)
    gpu.call("cuStreamGetCaptureInfo_v2", capture.stream, c.byref(c.c_int()), None, c.byref(capture.graph), None, None)
    gpu.call("cuGraphRetainUserObject", capture.graph, gpu.get("cuUserObjectCreate", 77, destructor, 1, 1), 1, 1)
    executable = capture.instantiate()
    gpu.call("cuGraphDestroy", capture.graph)
    for _ in range(3):
        gpu.call("cuGraphLaunch", executable, capture.stream)
    gpu.call("cuGraphExecDestroy", executable)
    assert destroyed == []
    assert gpu.download(capture.pointer, WORDS)[0] == 3
    assert destroyed == [77]


@pytest.mark.parametrize("released", ["memory", "code"])
def test_a_graph_that_outlives_what_it_uses_faults(released):
    capture = Capturing()
    gpu, executable = capture.gpu, capture.instantiate()
    gpu.call(*(("cuMemFree_v2", capture.pointer) if released == "memory" else ("cuModuleUnload", capture.module)))
    gpu.call("cuGraphLaunch", executable, 0)
    assert gpu.status("cuCtxSynchronize") == 700


@pytest.mark.parametrize("same_thread", [True, False])
@pytest.mark.parametrize("thread_mode", [GLOBAL, THREAD_LOCAL, RELAXED])
@pytest.mark.parametrize("capture_mode", [GLOBAL, THREAD_LOCAL, RELAXED])
def test_when_capture_bars_an_allocation(capture_mode, thread_mode, same_thread):
    capture = Capturing(capture_mode)

    def allocate():
        capture.gpu.call("cuCtxSetCurrent", capture.gpu.context)
        capture.gpu.call("cuThreadExchangeStreamCaptureMode", c.byref(c.c_int(thread_mode)))
        return capture.gpu.status("cuMemAlloc_v2", c.byref(c.c_uint64()), 4)

    with ThreadPoolExecutor() as pool:
        status = allocate() if same_thread else pool.submit(allocate).result()
    barred = RELAXED not in (capture_mode, thread_mode) if same_thread else capture_mode == thread_mode == GLOBAL
    assert (status, capture.end()) == ((900, 901) if barred else (0, 0))


def test_what_else_a_global_capture_bars():
    result = c.byref(c.c_uint64())
    for attempt in [
        lambda gpu, other: gpu.status("cuStreamSynchronize", other),
        lambda gpu, other: gpu.status("cuMemAllocAsync", result, 4, other),
        lambda gpu, _: gpu.status("cuModuleLoadData", result, gpu.kernel("").encode()),
    ]:
        capture = Capturing(GLOBAL)
        other = capture.gpu.get("cuStreamCreate", NON_BLOCKING)
        assert (attempt(capture.gpu, other), capture.end()) == (900, 901)


@pytest.mark.parametrize(("interleave", "expected"), [(0, 1), (1, 2)])
def test_interleaved_streams_see_each_other_s_writes(interleave, expected):
    gpu = Gpu(interleave=interleave)
    shared, seen = gpu.upload(WORDS), gpu.upload(WORDS)
    first, second = (gpu.get("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    gpu.call("cuMemsetD32Async", shared, 1, 32, first)
    gpu.call("cuMemcpyDtoDAsync_v2", seen, shared, 128, first)
    gpu.call("cuMemsetD32Async", shared, 2, 32, second)
    gpu.call("cuStreamSynchronize", first)
    assert gpu.download(seen, WORDS)[0] == expected


def test_what_is_never_allowed_during_capture():
    for attempt, code in [
        (lambda it: it.gpu.status("cuStreamSynchronize", it.stream), 900),
        (lambda it: it.gpu.status("cuStreamQuery", it.stream), 900),
        (lambda it: it.gpu.status("cuCtxSynchronize"), 900),
        (lambda it: it.gpu.status("cuStreamGetId", it.stream, c.byref(c.c_uint64())), 900),
        (lambda it: it.gpu.status("cuMemsetD8_v2", it.pointer, 0, 4), 906),
    ]:
        capture = Capturing(RELAXED)
        assert capture.gpu.status("cuStreamIsCapturing", 0, c.byref(c.c_int())) == 906
        assert (attempt(capture), capture.end()) == (code, 901)


@pytest.mark.parametrize("joined", [True, False])
def test_a_fork_in_a_capture_must_be_joined(joined):
    capture = Capturing()
    gpu = capture.gpu
    side, event = gpu.get("cuStreamCreate", NON_BLOCKING), gpu.get("cuEventCreate", 0)
    gpu.call("cuEventRecord", event, capture.stream)
    gpu.call("cuStreamWaitEvent", side, event, 0)
    gpu.call("cuMemsetD8Async", capture.pointer, 0, 4, side)
    if joined:
        gpu.call("cuEventRecord", event, side)
        gpu.call("cuStreamWaitEvent", capture.stream, event, 0)
    assert capture.end() == (0 if joined else 904)


def test_a_fault_comes_late_prints_once_and_stays(capfd):
    gpu = Gpu()
    assert launch_status(gpu, gpu.load(gpu.kernel(INCREMENT))) == 0
    assert gpu.status("cuStreamSynchronize", 0) == 700
    gpu.call("cuDevicePrimaryCtxReset_v2", 0)
    gpu.get("cuDevicePrimaryCtxRetain", 0)
    assert gpu.status("cuMemAlloc_v2", c.byref(c.c_uint64()), 4) == 700
    assert capfd.readouterr().err.count("\n") == 1


def test_injected_failures_of_calls():
    gpu = Gpu(fail="call:4; cuMemAlloc:2; cuEventCreate=801")
    result = c.byref(c.c_uint64())
    assert [gpu.status("cuCtxSynchronize") for _ in range(2)] == [999, 0]
    assert [gpu.status("cuMemAlloc_v2", result, 4) for _ in range(3)] == [0, 2, 0]
    assert [gpu.status("cuEventCreate", result, 0) for _ in range(2)] == [801, 801]
    gpu.call("gemmtune_emulator_fail", b"cuEventCreate:2")
    assert [gpu.status("cuEventCreate", result, 0) for _ in range(2)] == [0, 999]
    assert gpu.status("gemmtune_emulator_fail", b"x") == 1


@pytest.mark.parametrize(("kind", "status"), [("trap", 719), ("hang", 600), ("skip", 0)])
def test_injected_failures_of_kernels(kind, status):
    gpu = Gpu(fail=f"{kind}:chosen one")
    assert gpu.run("st.global.u32 [%to], 1;")[0] == 1
    assert launch_status(gpu, gpu.load(gpu.kernel(f"/* chosen one */ {INCREMENT}"))) == 0
    assert [gpu.status("cuStreamQuery", 0) for _ in range(4)] == [600, status, status, status]
