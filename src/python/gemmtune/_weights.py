"""`gemmtune.PackedWeights`: quantised weights in the one form that every kernel reads, and how a call takes them."""

import copy
import ctypes
import sys
from collections.abc import Sequence
from typing import Any

from . import _abi, _host
from ._context import context, on_gpu
from ._describe import CallOptions
from ._device_array import DeviceArray, refuse_under_capture
from ._geometry import Geometry, Shape, dense_strides
from ._kinds import Kind, is_instance, kind_of
from ._library import check, library
from ._streams import LEGACY, stream_handle
from ._types import PACKED_TYPES, TYPES, type_named
from ._weights_info import WeightsInfo

_HEADER_BYTES = 256


def _check_bytes(geometry: Geometry) -> int:
    if geometry.type is not TYPES["u8"]:
        raise TypeError(f"data has dtype {geometry.type.array_name}, but must have uint8")
    if len(geometry.shape) != 1 or any(stride != 1 for stride, _ in geometry.steps()):
        raise ValueError(f"data has {geometry}, but must have one contiguous axis")
    return geometry.shape[0]


def _on_host(data: Any, most: int | None = None) -> tuple[int, int, object]:
    """The address of `data` or of a copy of its first `most` bytes, its whole size, and what owns that address."""
    kind = kind_of(data)
    if kind is None:
        view = _host.host_view("data", _host.as_host_array("data", data))
        return view.pointer, _check_bytes(view.geometry), view.owner
    stream = kind.stream(data)
    view = kind.view("data", data, stream)
    size = _check_bytes(view.geometry)
    copied = ctypes.create_string_buffer(min(size, most or size))
    if size:
        refuse_under_capture(stream, "read packed weights back to the host", "Make the PackedWeights before")
        with on_gpu(view.ordinal or 0):
            check(library.gemmtune_memory_download(context(), copied, view.pointer, len(copied), stream))
    return ctypes.addressof(copied), size, copied


class PackedWeights:
    """Quantised weights of shape (n, k), or (E, n, k) for experts, from `pack_weights` or `pack_experts`.

    >>> y = gemmtune.matmul(x, w.T)
    >>> again = gemmtune.PackedWeights(numpy.fromfile("layer.bin", numpy.uint8))  # after w.data.tofile("layer.bin")

    Data on a GPU is used in place. Data on the host is copied to each GPU when it is first used there, and the copy
    lasts as long as this object and its transposes.

    Args:
        data: The `data` of other PackedWeights, as a contiguous uint8 array of any framework. It must not change.
    """

    def __init__(self, data: Any) -> None:
        address, size, _owner = _on_host(data, _HEADER_BYTES)
        self._info = WeightsInfo.read(address, min(size, _HEADER_BYTES))
        if size != self._info.bytes:
            raise ValueError(f"data has {size} bytes, but its header describes {self._info.bytes}")
        self._data = data
        self._transposed = False
        self._copies: dict[int, DeviceArray] = {}

    @property
    def data(self) -> Any:
        """The bytes, to store or to move. Every later release reads them."""
        return self._data

    @property
    def shape(self) -> Shape:
        """In weights."""
        return self._info.as_dense(TYPES["u8"], self._transposed).shape

    @property
    def T(self) -> "PackedWeights":
        """The transpose of each matrix, which shares the data."""
        other = copy.copy(self)
        other._transposed = not self._transposed
        return other

    mT = T

    @property
    def problem_fields(self) -> dict[str, int]:
        """The fields of gemmtune_problem that describe these weights, with the numbers of the C interface."""
        return self._info.problem_fields()

    def unpack(self, dtype: Any = "float32") -> Any:
        """The weights, each rounded once to float64, float32, float16 or bfloat16, in a new array on the host.

        That is a tensor if `dtype` is one of PyTorch's, and otherwise a NumPy array.
        """
        element = type_named("dtype", dtype)
        if not element.is_plain_float:
            raise TypeError(f"dtype is {element.array_name}, but must be float64, float32, float16 or bfloat16")
        like = sys.modules["torch"].empty(0, device="cpu") if is_instance(dtype, "torch", "dtype") else None
        values = _host.empty_like(like, Geometry(self._info.shape, dense_strides(self._info.shape), element))
        address, size, _owner = _on_host(self._data)
        check(library.gemmtune_weights_unpack(address, size, element.number, _host.host_view("out", values).pointer))
        return values.swapaxes(-1, -2) if self._transposed else values

    def _beside(self, name: str, other: Any, stream: Any) -> Any:
        """The data on the GPU where work on the array `other` runs."""
        if kind_of(self._data) is not None:
            return self._data
        kind = kind_of(other)
        handle = (kind or Kind()).stream(other) if stream is None else stream_handle(stream)
        ordinal = kind.view(name, other, handle).ordinal if kind else None
        if ordinal is None:
            refuse_under_capture(handle, "copy arrays from the host", "Pass arrays on the GPU")
            ordinal = DeviceArray(Geometry((), (), TYPES["u8"])).ordinal
        if ordinal not in self._copies:
            refuse_under_capture(handle, "copy packed weights from the host", "Use them once before")
            view = _host.host_view("data", _host.as_host_array("data", self._data))
            with on_gpu(ordinal):
                uploaded = _host.upload(view, view.geometry, LEGACY)
            uploaded._stream = None
            self._copies.setdefault(ordinal, uploaded)
        return self._copies[ordinal]

    def __copy__(self) -> "PackedWeights":
        other = object.__new__(PackedWeights)
        other.__dict__.update(self.__dict__)
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {"data": self._data, "transposed": self._transposed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        PackedWeights.__init__(self, state["data"])
        self._transposed = state["transposed"]

    def __repr__(self) -> str:
        info = self._info
        return f"PackedWeights(shape={self.shape}, dtype={PACKED_TYPES[info.type]}, group_size={info.group_size})"


def described(data: Any, info: WeightsInfo) -> PackedWeights:
    """Weights whose header is known already, so that nothing is read from a GPU."""
    weights = object.__new__(PackedWeights)
    weights._data, weights._info, weights._transposed, weights._copies = data, info, False, {}
    return weights


def info_of_b(b: PackedWeights, grouped: bool | None = None) -> WeightsInfo:
    """Checks weights that are the second input of a product, which is `grouped` or not if that is known."""
    if not b._transposed:
        raise ValueError(
            f"b is PackedWeights of shape {b.shape}, whose lines are packed along k, but they must be passed "
            "transposed, as in matmul(x, w.T)"
        )
    if grouped is not None and grouped != bool(b._info.experts):
        function = "matmul" if grouped else "grouped_matmul"
        raise ValueError(f"b is PackedWeights of shape {b.shape}, but only {function} takes those")
    return b._info


def with_packed_b(
    a: Any, b: Any, scales: Sequence[Any], options: CallOptions, stream: Any, grouped: bool = False
) -> tuple[Any, CallOptions]:
    """The array and the options that stand for `b` in a call, if it is packed."""
    if isinstance(a, PackedWeights):
        raise TypeError("a is PackedWeights, but only b may be, as in matmul(x, w.T)")
    if not isinstance(b, PackedWeights):
        return b, options
    info = info_of_b(b, grouped)
    if any(scale is not None for scale in scales):
        raise ValueError("scale_a and scale_b must be left out with PackedWeights, which carry their own scales")
    return b._beside("a", a, stream), options._replace(weights=info)


def packed_experts(name: str, weights: Any, x: Any, stream: Any) -> tuple[Any, WeightsInfo | None]:
    """The array that stands for `up` or `down` in a routed layer, and its description if it is packed."""
    if not isinstance(weights, PackedWeights):
        return weights, None
    if weights._transposed:
        raise ValueError(f"{name} is transposed PackedWeights, but experts takes them as they were packed")
    return weights._beside("x", x, stream), weights._info


def flags_of(b: PackedWeights) -> dict[str, Any]:
    """The keywords of `tune` and `explain` that state these weights as a problem's B. None leaves one out."""
    info = info_of_b(b)
    names = {element.number: name for name, element in TYPES.items()} | {_abi.TYPE_E8M0: "e8m0"}
    return {
        "b_dtype": PACKED_TYPES[info.type],
        "group_size": info.group_size or None,
        "group_scale_dtype": names[info.type_group_scale] if info.group_size else None,
        "zero_points": bool(info.zero_points),
        "act_order": bool(info.act_order),
        "k_padding": info.k_padding or None,
        "grouping": "m" if info.experts else None,
        "groups": info.experts or None,
    }
