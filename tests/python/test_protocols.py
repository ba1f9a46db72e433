"""Arrays on the GPU, through DLPack and __cuda_array_interface__. The emulator runs a stream only when it must."""

import ctypes
import gc
import weakref

import numpy as np
import pytest

import gemmtune
from gemmtune import _dlpack
from support import foreign_arrays
from support.exact import assert_same, integers, wide
from support.foreign_arrays import PROTOCOLS, DLPackArray, InterfaceArray, Memory, cu, new_stream

pytestmark = pytest.mark.emulated
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def unwritten(*shape):
    return np.full(shape, np.nan, "f4")


@each_protocol
def test_slices_and_transposes_are_used_in_place(protocol):
    Array = PROTOCOLS[protocol]
    a = Array(integers(20, 45), lambda whole: whole[2:19, 3:40])
    b = Array(integers(30, 41), lambda whole: whole[1:24, 2:39].T)
    out = Array(unwritten(20, 30), lambda whole: whole[3:, 5:28])
    assert gemmtune.matmul(a, b, out=out) is out
    expected = unwritten(20, 30)
    expected[3:, 5:28] = a.view @ b.view
    assert_same(out.memory.read(), expected)


@each_protocol
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_a_new_result_stays_on_the_gpu(protocol, dtype):
    a, w = integers(19, 48, dtype=dtype), integers(24, 48, dtype=dtype)
    result = gemmtune.matmul(PROTOCOLS[protocol](a), PROTOCOLS[protocol](w, np.transpose))
    assert (type(result), result.dtype) == (gemmtune.DeviceArray, "bfloat16")
    assert_same(result.to_numpy(), wide(a) @ wide(w).T)


def test_attention_heads_interleave_in_place():
    def by_head(whole):
        return whole.transpose(0, 2, 1, 3)

    scores, values = InterfaceArray(integers(2, 3, 4, 8)), InterfaceArray(integers(2, 8, 3, 4), by_head)
    out = InterfaceArray(unwritten(2, 4, 3, 4), by_head)
    gemmtune.matmul(scores, values, out=out)
    assert_same(out.read(), scores.view @ values.view)


def test_a_column_major_c_gives_a_column_major_result():
    a, b, c, bias = integers(8, 8), integers(8, 4), np.asfortranarray(integers(8, 4)), integers(4)
    result = gemmtune.matmul(*map(gemmtune.to_device, (a, b)), c=gemmtune.to_device(c), bias=gemmtune.to_device(bias))
    assert result.strides == c.strides
    assert_same(result.to_numpy(), a @ b + c + bias)


@each_protocol
@pytest.mark.parametrize("own_stream", [False, True])
def test_work_follows_each_producers_pending_writes(protocol, own_stream):
    values = Memory(integers(8, 8)), Memory(integers(8, 4))
    a, b = (PROTOCOLS[protocol](unwritten(*each.host.shape), stream=new_stream()) for each in values)
    gemmtune.matmul(a, b)  # Loading the kernel may wait for the GPU, which would hide a missing order.
    for array, source in zip((a, b), values, strict=True):
        array.memory.copy_later(source, array.stream)
    result = gemmtune.matmul(a, b, stream=new_stream() if own_stream else None)
    assert_same(result.to_numpy(), values[0].host @ values[1].host)


def test_a_producers_later_work_follows_ours():
    a, b, out = (
        InterfaceArray(values, stream=new_stream()) for values in (integers(8, 8), integers(8, 4), unwritten(8, 4))
    )
    garbage = Memory(unwritten(8, 4))
    gemmtune.matmul(a, b, out=out)
    b.memory.copy_later(garbage, b.stream)
    cu("cuStreamSynchronize", b.stream)
    assert_same(out.read(), a.view @ b.view)


@each_protocol
def test_arrays_live_until_their_work_is_done(protocol):
    gemmtune.synchronize()
    stream, Array = new_stream(), PROTOCOLS[protocol]
    a, b, out = Array(integers(8, 8)), Array(integers(8, 4)), Array(unwritten(8, 4))
    expected, memory = a.view @ b.view, [weakref.ref(array.memory) for array in (a, b)]
    gemmtune.matmul(a, b, out=out, stream=stream)
    del a, b
    gc.collect()
    assert all(each() is not None for each in memory)
    gemmtune.synchronize(stream)
    assert [each() for each in memory] == [None, None]
    assert (foreign_arrays.exports, foreign_arrays.deleted_twice) == ({}, [])
    assert_same(out.read(), expected)


def test_a_loop_does_not_pile_up_arrays():
    a, b = DLPackArray(integers(8, 8)), DLPackArray(integers(8, 4))
    for _ in range(50):
        gemmtune.matmul(a, b).to_numpy()
    assert (foreign_arrays.exports, foreign_arrays.deleted_twice) == ({}, [])


def test_the_result_joins_the_callers_array_namespace():
    class Namespace:
        @staticmethod
        def from_dlpack(array):
            assert array.__dlpack_device__() == (2, 0)
            return _dlpack.Borrowed("array", array, stream)

    class Array(DLPackArray):
        def __array_namespace__(self):
            return Namespace

    a, b, stream = integers(8, 8), integers(8, 4), new_stream()
    result = gemmtune.matmul(Array(a), Array(b))
    assert_same(foreign_arrays.read(result.pointer, (8, 4), "f4", stream), a @ b)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_an_exported_array_lives_as_long_as_its_capsule(max_version):
    array = gemmtune.to_device(integers(3, 4))
    capsule, alive = array.__dlpack__(max_version=max_version), weakref.ref(array)
    assert ("dltensor_versioned" in repr(capsule)) == (max_version is not None)
    del array
    assert alive() is not None
    del capsule
    assert alive() is None


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dropping_a_capsule_keeps_the_exception_that_is_on_its_way(max_version):
    array = gemmtune.to_device(integers(3, 4))
    alive = weakref.ref(array)
    with pytest.raises(ZeroDivisionError):
        _ = array.__dlpack__(max_version=max_version), 1 / 0
    with pytest.raises((RuntimeError, BufferError), match="device"):
        np.from_dlpack(array)
    del array
    gc.collect()
    assert alive() is None


def test_a_consumer_may_let_go_on_a_thread_without_the_gil():
    array = gemmtune.to_device(integers(3, 4))
    borrowed, alive = _dlpack.Borrowed("array", array, 1), weakref.ref(array)
    deleter, borrowed._deleter = borrowed._deleter, None
    del array
    assert alive() is not None
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    assert libc.pthread_create(ctypes.byref(thread), None, deleter, ctypes.c_void_p(borrowed._address)) == 0
    libc.pthread_join(thread, None)
    assert alive() is None


def test_blocks_of_one_matrix_may_be_input_and_output():
    memory = Memory(integers(8, 12))
    a, out, b = InterfaceArray(memory, lambda x: x[:, :8]), InterfaceArray(memory, lambda x: x[:, 8:]), integers(8, 4)
    gemmtune.matmul(a, gemmtune.to_device(b), out=out)
    assert_same(out.read(), a.view @ b)


@each_protocol
def test_mistakes(protocol):
    Array = PROTOCOLS[protocol]
    a, b, memory = Array(integers(4, 4)), Array(integers(4, 4)), Memory(integers(8, 8))
    mistakes = [
        ({"b": integers(4, 4)}, ValueError, "b is on the host, but a is on a GPU"),
        ({"a": integers(4, 4)}, ValueError, "b is on a GPU, but a is on the host"),
        ({"b": Array(memory, lambda x: x[::2, ::2])}, ValueError, r"b has shape \(4, 4\), strides \(16, 2\)"),
        ({"a": Array(memory, lambda x: x[:3:-1, :4])}, ValueError, "a has .* contiguous copy"),
        ({"a": Array(integers(4, 4, dtype="int64"))}, TypeError, "a has dtype"),
        ({"out": b}, ValueError, "out overlaps b"),
        ({"out": Array(memory, lambda x: x[:4, :4]), "c": Array(memory, lambda x: x[3:7, 3:7])}, ValueError, "laps c"),
        ({"out": Array(integers(4, 4)), "c": Array(integers(4, 4), np.transpose)}, ValueError, "c has .* and out has"),
        ({"bias": Array(memory, lambda x: x[:4, 0])}, ValueError, "bias has .* contiguous"),
    ]
    if protocol != "old_dlpack":
        mistakes.append(({"out": Array(integers(4, 4), read_only=True)}, ValueError, "out is read-only"))
    for arguments, exception, message in mistakes:
        with pytest.raises(exception, match=message):
            gemmtune.matmul(**{"a": a, "b": b, **arguments})
    gemmtune.synchronize()
    gc.collect()
    assert (foreign_arrays.exports, foreign_arrays.deleted_twice) == ({}, [])


def test_malformed_producers():
    good, host = InterfaceArray(integers(4, 4)), integers(4, 4)
    for change, exception, message in [
        ({"data": (host.ctypes.data, False)}, ValueError, "b is at 0x.* not memory of a GPU"),
        ({"data": (0, False)}, ValueError, "b is at 0x0"),
        ({"data": None}, ValueError, "b has a malformed"),
        ({"shape": (4, -4)}, ValueError, "b has a malformed"),
        ({"strides": (16,)}, ValueError, "b has a malformed"),
        ({"strides": (18, 4)}, ValueError, "b has strides of .* multiple"),
        ({"typestr": ">f4"}, TypeError, "b has dtype"),
        ({"mask": good}, TypeError, "b is a masked array"),
        ({"stream": 0}, ValueError, "b names stream 0"),
    ]:
        bad = InterfaceArray(integers(4, 4))
        bad.__cuda_array_interface__.update(change)
        with pytest.raises(exception, match=message):
            gemmtune.matmul(good, bad)
    for change, exception, message in [
        ({"device": (10, 0)}, ValueError, "b is on DLPack device type 10"),
        ({"device": (2, 1)}, ValueError, "b is on GPU 1, but a is on GPU 0"),
        ({"version": (2, 0)}, TypeError, "b comes in DLPack version 2"),
        ({"__dlpack__": lambda **_: 5}, TypeError, "must return an unused DLPack capsule"),
    ]:
        bad = DLPackArray(integers(4, 4))
        vars(bad).update(change)
        with pytest.raises(exception, match=message):
            gemmtune.matmul(good, bad)
    gc.collect()


@pytest.mark.emulated("h100-sxm,a100-sxm-80", "--sms", 4)
def test_work_and_results_go_to_the_gpu_of_the_arrays():
    a, b = integers(8, 8), integers(8, 4)
    gemmtune.configure(ordinal=1)
    on_second = gemmtune.to_device(a), gemmtune.to_device(b)
    gemmtune.configure()
    for result in (gemmtune.matmul(*on_second), gemmtune.plan(*on_second)()):
        assert result.__dlpack_device__() == (2, 1)
        assert_same(result.to_numpy(), a @ b)
    out = gemmtune.matmul(*on_second, alpha=0)
    assert_same(gemmtune.plan(*on_second, out=out)().to_numpy(), a @ b)
    with pytest.raises(ValueError, match="b is on GPU 0, but a is on GPU 1"):
        gemmtune.matmul(on_second[0], gemmtune.to_device(b))
