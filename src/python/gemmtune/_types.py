"""Element types, and what gemmtune, NumPy, PyTorch and DLPack each call them."""

import functools
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._arguments import choice


@dataclass(frozen=True, eq=False, slots=True)
class ElementType:
    """One row of the table below, or I64; there are no other instances."""

    name: str
    number: int
    bytes: int
    array_name: str  # in NumPy, ml_dtypes, PyTorch, CuPy and JAX
    dlpack_code: int
    typestr: str  # of the array interfaces, which can only call bf16 and fp8 "some bytes"

    @property
    def is_complex(self) -> bool:
        """Whether an element has a real and an imaginary part."""
        return self.array_name.startswith("complex")

    @property
    def is_plain_float(self) -> bool:
        """Whether it is one of the types that are quantised, and that packed weights are decoded to."""
        return self.name in ("f64", "f32", "f16", "bf16")


TYPES = {
    element.name: element
    for element in (
        ElementType("f64", 1, 8, "float64", 2, "<f8"),
        ElementType("f32", 2, 4, "float32", 2, "<f4"),
        ElementType("f16", 3, 2, "float16", 2, "<f2"),
        ElementType("bf16", 4, 2, "bfloat16", 4, "<V2"),
        ElementType("e4m3", 5, 1, "float8_e4m3fn", 10, "|V1"),
        ElementType("e5m2", 6, 1, "float8_e5m2", 12, "|V1"),
        ElementType("i8", 8, 1, "int8", 0, "|i1"),
        ElementType("u8", 9, 1, "uint8", 1, "|u1"),
        ElementType("i32", 10, 4, "int32", 0, "<i4"),
        ElementType("u32", 11, 4, "uint32", 1, "<u4"),
        ElementType("c64", 12, 8, "complex64", 5, "<c8"),
        ElementType("c128", 13, 16, "complex128", 5, "<c16"),
    )
}
F32 = TYPES["f32"]
# No kernel multiplies these, but they are how routers name experts.
I64 = ElementType("i64", 0, 8, "int64", 0, "<i8")
IDS = "topk_ids"  # the one argument that may hold them
# The types of PackedWeights, by their numbers.
PACKED_TYPES = {17: "packed_int4", 18: "packed_int8", 19: "packed_fp4", 20: "packed_fp8"}
BY_ARRAY_NAME = {element.array_name: element for element in TYPES.values()}
_ALIASES = {"fp64": "f64", "fp32": "f32", "fp16": "f16", "half": "f16", "fp8": "e4m3"}
_BY_ANY_NAME = {**TYPES, **BY_ARRAY_NAME, **{alias: TYPES[name] for alias, name in _ALIASES.items()}}


def unsupported_type(argument: str, name: object) -> TypeError:
    """The error for an array of a type that no kernel takes."""
    return TypeError(f"{argument} has dtype {name}, but must have one of {', '.join(BY_ARRAY_NAME)}")


def spelling_of(dtype: Any) -> str:
    """Such as "float32", for that string, numpy.float32, its dtype, torch.float32 or float's "float64"."""
    if dtype is float or dtype is complex:
        return "float64" if dtype is float else "complex128"
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.").lower()


name_of = functools.lru_cache(maxsize=256)(spelling_of)  # Quicker, but torch.compile does not trace through a cache.


def type_of_array(argument: str, dtype: Any) -> ElementType:
    """The type of an array with this `dtype` attribute."""
    element = I64 if argument == IDS and name_of(dtype) == I64.array_name else BY_ARRAY_NAME.get(name_of(dtype))
    if element is None:
        raise unsupported_type(argument, dtype)
    return element


def type_named(argument: str, dtype: Any) -> ElementType:
    """The type that a user means by `dtype`: one of gemmtune's names, or a framework's dtype."""
    element = _BY_ANY_NAME.get(name_of(dtype))
    if element is None:
        error = ValueError if isinstance(dtype, str) else TypeError
        raise error(f"{argument} is {dtype!r}, but must be one of {', '.join(TYPES)}, or the dtype of one")
    return element


def compute_number(compute: Any) -> int:
    """The C number of a compute type, which may be spelt like an element type; 0 for None."""
    if compute is None:
        return 0
    element = _BY_ANY_NAME.get(name_of(compute))
    return choice("compute", element.name if element else compute, _abi.COMPUTE)


def default_output(element: ElementType) -> ElementType:
    """The type of a product of `element`s when none is asked for, as in gemmtune_problem.type_d."""
    if element.bytes > 1:
        return element
    return TYPES["i32" if element.name in ("i8", "u8") else "bf16"]
