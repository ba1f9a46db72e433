"""GPU arrays of a library that gemmtune has never heard of, and the driver calls that such a library makes."""

import ctypes
import functools
from contextlib import contextmanager
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np

NON_BLOCKING = 1


@functools.cache
def _driver():
    driver = ctypes.CDLL("libcuda.so.1")
    context = c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    return driver


def cu(name, *arguments):
    """Calls the driver. Plain integers are passed in 64 bits."""
    status = getattr(_driver(), name)(*(c_uint64(value) if isinstance(value, int) else value for value in arguments))
    assert status == 0, f"{name} returned {status}"


def cu_new(name, *arguments):
    handle = c_void_p()
    cu(name, byref(handle), *arguments)
    return handle.value


def new_stream():
    """A stream that the default stream does not wait for."""
    return cu_new("cuStreamCreate", NON_BLOCKING)


def order(stream, after):
    event = cu_new("cuEventCreate", 0)
    cu("cuEventRecord", event, after)
    cu("cuStreamWaitEvent", stream, event, 0)
    cu("cuEventDestroy_v2", event)


@contextmanager
def capture(stream):
    """Yields a function that, after the block, replays what `stream` was given in it."""
    graph = c_void_p()

    def replay():
        cu("cuGraphLaunch", cu_new("cuGraphInstantiateWithFlags", graph, 0), stream)
        cu("cuStreamSynchronize", stream)

    cu("cuStreamBeginCapture_v2", stream, 0)
    try:
        yield replay
    finally:
        cu("cuStreamEndCapture", stream, byref(graph))


def write(pointer, values):
    values = np.ascontiguousarray(values)
    cu("cuMemcpyHtoD_v2", pointer, values.ctypes.data, values.nbytes)
    cu("cuStreamSynchronize", 0)


def read(pointer, shape, dtype, stream=0):
    """Waits for `stream` and for nothing else."""
    values = np.empty(shape, dtype)
    cu("cuMemcpyDtoHAsync_v2", values.ctypes.data, pointer, values.nbytes, stream)
    cu("cuStreamSynchronize", stream)
    return values


class Memory:
    """A copy of a contiguous NumPy array on the GPU, freed with this object."""

    def __init__(self, host):
        self.host = np.array(host, order="C")
        self.pointer = cu_new("cuMemAlloc_v2", max(self.host.nbytes, 1))
        if self.host.size:
            write(self.pointer, self.host)

    def read(self, stream=0):
        return read(self.pointer, self.host.shape, self.host.dtype, stream)

    def copy_later(self, source, stream):
        cu("cuMemcpyDtoDAsync_v2", self.pointer, source.pointer, self.host.nbytes, stream)

    def __del__(self, free=cu):
        free("cuMemFree_v2", self.pointer)


class _Array:
    """`select` makes a NumPy view of the memory's host twin, and this array is the same view of the GPU's copy."""

    def __init__(self, values, select=lambda whole: whole, stream=None, read_only=False):
        self.memory = values if isinstance(values, Memory) else Memory(values)
        self.view = select(self.memory.host)
        self.offset = self.view.ctypes.data - self.memory.host.ctypes.data
        self.select, self.stream, self.read_only = select, stream, read_only

    def read(self):
        return self.select(self.memory.read(self.stream or 0))


class InterfaceArray(_Array):
    """Has only __cuda_array_interface__: version 3 if it has a stream, and otherwise version 2."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.dtype = self.view.dtype
        self.__cuda_array_interface__ = {
            "version": 2,
            "shape": self.view.shape,
            "strides": None if self.view.flags.c_contiguous else self.view.strides,
            "typestr": self.dtype.str,
            "data": (self.memory.pointer + self.offset if self.view.size else 0, self.read_only),
            **({} if self.stream is None else {"version": 3, "stream": self.stream}),
        }


class Spread:
    """An array whose slices along its first axis lie `step` elements apart, in memory that is never touched between."""

    def __init__(self, values, step):
        self.values, self.step_bytes = values, step * values.itemsize
        self.pointer = cu_new("cuMemAlloc_v2", (len(values) - 1) * self.step_bytes + values[0].nbytes)
        for index, piece in enumerate(values):
            write(self.pointer + index * self.step_bytes, piece)

    def array(self, transposed=False):
        shape, strides = list(self.values.shape), [self.step_bytes, *self.values.strides[1:]]
        if transposed:
            shape[-2:], strides[-2:] = shape[:-3:-1], strides[:-3:-1]
        interface = {
            "shape": shape,
            "strides": strides,
            "typestr": self.values.dtype.str,
            "data": (self.pointer, False),
        }
        return SimpleNamespace(__cuda_array_interface__=interface, owner=self)

    def read(self):
        piece = self.values[0]
        return np.array(
            [read(self.pointer + i * self.step_bytes, piece.shape, piece.dtype) for i in range(len(self.values))]
        )

    def __del__(self):
        cu("cuMemFree_v2", self.pointer)


_Deleter = ctypes.CFUNCTYPE(None, c_void_p)
_TENSOR = [
    ("data", c_void_p),
    ("device", c_int32 * 2),
    ("ndim", c_int32),
    ("code", c_uint8),
    ("bits", c_uint8),
    ("lanes", c_uint16),
    ("shape", ctypes.POINTER(c_int64)),
    ("strides", ctypes.POINTER(c_int64)),
    ("byte_offset", c_size_t),
]
_MANAGER = [("manager", c_void_p), ("deleter", _Deleter)]
_CODES = {"int": 0, "uint": 1, "bfloat": 4, "complex": 5, "float8_e4m3fn": 10, "float8_e5m2": 12, "float": 2}


class Managed(ctypes.Structure):
    _fields_ = _TENSOR + _MANAGER


class ManagedVersioned(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), *_MANAGER, ("flags", c_uint64), *_TENSOR)


exports = {}  # by address, until the consumer calls the deleter
deleted_twice = []


@_Deleter
def _delete(address):
    if exports.pop(address, None) is None:
        deleted_twice.append(address)


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class OldDLPackArray(_Array):
    """Has only DLPack, from before its capsules had versions."""

    device = 2, 0

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        return self.export(Managed(), b"dltensor", stream)

    def export(self, managed, name, stream):
        assert stream != 0, "DLPack forbids stream 0"
        if stream != -1 and self.stream is not None:
            order(stream or 1, after=self.stream)
        view, extents = self.view, c_int64 * self.view.ndim
        managed.data, managed.byte_offset, managed.device = self.memory.pointer, self.offset, self.device
        managed.code = next(code for prefix, code in _CODES.items() if view.dtype.name.startswith(prefix))
        managed.ndim, managed.bits, managed.lanes = view.ndim, 8 * view.itemsize, 1
        managed.shape = extents(*view.shape)
        if not view.flags.c_contiguous:
            managed.strides = extents(*(stride // view.itemsize for stride in view.strides))
        managed.deleter = _delete
        exports[ctypes.addressof(managed)] = managed, self.memory
        return _new_capsule(ctypes.addressof(managed), name, None)


class DLPackArray(OldDLPackArray):
    """Has only DLPack, version 1."""

    version = 1, 1

    def __dlpack__(self, *, stream=None, max_version=None):
        assert max_version[0] == 1
        managed = ManagedVersioned(version=self.version, flags=int(self.read_only))
        return self.export(managed, b"dltensor_versioned", stream)


PROTOCOLS = {"interface": InterfaceArray, "dlpack": DLPackArray, "old_dlpack": OldDLPackArray}
