"""Problems as the rows of a list that `gemmtune tune` reads, and collecting those of the operators that run."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from .. import _abi
from .._types import TYPES

Row = dict[str, Any]


def _name(numbers: Mapping[str, int], number: int) -> str:
    return next(name for name, each in numbers.items() if each == number)


def _row(problem: _abi.Problem) -> Row:
    """For a layer's product, which is row-major and has one type. Only its weights may be padded."""
    dtype = _name({name: element.number for name, element in TYPES.items()}, problem.type_a)
    layout = _name(_abi.LAYOUT, problem.layout)
    row = {"m": problem.m, "n": problem.n, "k": problem.k, "dtype": dtype, "layout": layout}
    if problem.ldb not in (0, problem.n if layout[1] == "n" else problem.k):
        row["ldb"] = problem.ldb
    if problem.grouping:
        row |= {"grouping": _name(_abi.GROUPING, problem.grouping), "groups": problem.groups}
    if problem.gate:
        row |= {"gate": _name(_abi.GATE, problem.gate), "gate_order": _name(_abi.GATE_ORDER, problem.gate_order)}
    return row | ({"gather": True} if problem.gather else {}) | ({"bias": "per_column"} if problem.bias else {})


class Recorder(TorchDispatchMode):
    """Gathers `rows` while it is active. `operators` has a function for each, from its arguments to its problems."""

    def __init__(self, operators: Mapping[Any, Callable[..., Iterable[_abi.Problem]]]) -> None:
        super().__init__()
        self.operators = operators
        self.rows: list[Row] = []

    def __torch_dispatch__(self, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in self.operators:
            self.rows += map(_row, self.operators[function](*args))
        return function(*args, **kwargs or {})
