"""What the matrices with tiled scales share, which are NVFP4, MXFP4 and MXFP8."""

import math
from typing import Any

from . import _host
from ._arguments import real
from ._describe import Packing
from ._geometry import Geometry, dense_strides
from ._kinds import View, kind_of


class TiledMatrix:
    """Values that are packed along k, with scales in the tiles of the tensor cores."""

    values: Any
    scales: Any
    transposed: bool

    @property
    def _packing(self) -> Packing:
        raise NotImplementedError

    def _check_values(self) -> None:
        if len(shape := getattr(self.values, "shape", ())) != 2:
            columns = "k / 2" if self._packing.per_byte == 2 else "k"
            raise ValueError(f"values has shape {tuple(shape)}, but must be an array of shape (lines, {columns})")

    @property
    def shape(self) -> tuple[int, int]:
        """In values, not bytes."""
        lines, k = self.values.shape[0], self._packing.per_byte * self.values.shape[1]
        return (k, lines) if self.transposed else (lines, k)


def check_tiles(name: str, scales: Geometry, size: int, dtype: str) -> None:
    """Refuses scales that are not `size` contiguous bytes."""
    if math.prod(scales.shape) != size or not scales.is_like(scales._replace(strides=dense_strides(scales.shape))):
        raise ValueError(f"{name}.scales has {scales}, but must be {size} contiguous bytes, as pack_{dtype} makes")


def float_lines(matrix: Any) -> View:
    """Checks a matrix that is to be quantised."""
    if kind_of(matrix) is not None:
        raise ValueError("matrix is on a GPU, but must be on the host, where it is packed")
    view = _host.host_view("matrix", _host.as_host_array("matrix", matrix))
    shape, _, element = view.geometry
    if len(shape) != 2:
        raise ValueError(f"matrix has shape {shape}, but must have shape (lines, k)")
    if not element.is_plain_float:
        raise TypeError(f"matrix has dtype {element.array_name}, but must have float64, float32, float16 or bfloat16")
    return view


def common_packing(a: Any, b: Any, scale_a: Any, scale_b: Any) -> tuple[Packing, float]:
    """Checks the inputs of a `matmul` in which one is tiled. Returns their type, and their tensor scales' product."""
    packing = (a if isinstance(a, TiledMatrix) else b)._packing
    dtype = packing.name
    for name, operand in (("a", a), ("b", b)):
        own = operand._packing.name if isinstance(operand, TiledMatrix) else "a plain array"
        if own != dtype:
            raise TypeError(f"{name} is {own}, but {dtype} multiplies only {dtype}. Pass it through pack_{dtype}")
    if a.transposed or not b.transposed:
        raise ValueError(
            f"{'a' if a.transposed else 'b'} is packed across k, but {dtype} exists only packed along it. "
            f"For x @ y, pass pack_{dtype}(x) and pack_{dtype}(y.T).T"
        )
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"a has shape {a.shape} and b has shape {b.shape}, but a's columns must equal b's rows")
    if scale_a is not None or scale_b is not None:
        raise ValueError(f"scale_a and scale_b must be left out with {dtype} inputs, which carry their own scales")
    scales = [real(f"{name}.tensor_scale", getattr(each, "tensor_scale", 1)) for name, each in (("a", a), ("b", b))]
    return packing, math.prod(scales)
