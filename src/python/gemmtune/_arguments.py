"""Checks of plain arguments: names from a fixed list, integers and reals."""

import numbers
import operator
from collections.abc import Mapping
from typing import Any


def choice(argument: str, name: str | None, numbers: Mapping[str, int]) -> int:
    """The C number of `name`, in any case; 0 for None."""
    if name is None:
        return 0
    number = numbers.get(str(name).lower())
    if number is None:
        raise ValueError(f"{argument} is {name!r}, but must be one of {', '.join(numbers)}")
    return number


def integer(argument: str, value: Any, lowest: int = 0, highest: int = 2**63 - 1) -> int:
    """`value` as an int within its range. ctypes would silently keep only the low bits."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{argument} is {value!r}, but must be an integer")
    number = operator.index(value)
    if not lowest <= number <= highest:
        raise ValueError(f"{argument} is {number}, but must be from {lowest} to {highest}")
    return number


def is_real(value: Any) -> bool:
    """Whether `value` is a Python or NumPy number, as opposed to an array."""
    return isinstance(value, (float, int, numbers.Real))


def real(argument: str, value: Any) -> float:
    """`value` as a float. An array is refused, since reading one from the GPU would wait for it."""
    if not is_real(value):
        raise TypeError(f"{argument} is of type {type(value).__name__}, but must be a real number")
    return float(value)


def factor(argument: str, value: Any) -> complex:
    """`real`, except that a complex number stays one."""
    return complex(value) if not is_real(value) and isinstance(value, numbers.Complex) else real(argument, value)
