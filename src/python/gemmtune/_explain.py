"""Which kernel a call would run, and why."""

from typing import TYPE_CHECKING, Any

from . import _abi
from ._arguments import integer
from ._context import OnMiss, PathLike, c_text, context_with
from ._flags import LookUpOptions, ProblemOptions, checked, look_up_settings
from ._library import call_for_json, library
from ._tuning import ShapeArgument, one_problem, with_weights
from ._weights import PackedWeights

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ExplainOptions(ProblemOptions, LookUpOptions, total=False):
    """The problem flags and the settings of `gemmtune explain`, and the miss policy of the call."""

    nvrtc: PathLike | None
    on_miss: OnMiss | None


def explain(
    m: ShapeArgument | Any,
    n: int | PackedWeights | None = None,
    k: int | None = None,
    *,
    variant: str | None = None,
    candidates: int = 5,
    source: bool = False,
    ptx: bool = False,
    **options: "Unpack[ExplainOptions]",
) -> dict[str, Any]:
    """The variant that a call would run, why, and its launches: what `gemmtune explain --json` prints.

    >>> gemmtune.explain("16x6144x4096", device="h100-sxm")["why"]

    It tunes nothing and stores no record, but compiles the variant if its binaries are not stored.

    Args:
        m: With `n` and `k`, or alone, the shape, as for `tune`. Before PackedWeights, it may be the activations.
        n: The columns of the result, or `w.T` of PackedWeights, which also give k and the keywords for B.
        k: The length of each sum.
        variant: Explain this one instead, such as "ampere tile_m=64 stages=4".
        candidates: How many of the cost model's best to list.
        source: Whether each of the "steps" has its source.
        ptx: Whether each has its PTX.
        **options: The problem and the settings, as for `tune`, and `on_miss`.
    """
    m, n, k, given = with_weights(m, n, k, checked(options, ExplainOptions))
    asked = _abi.ExplainOptions(
        variant=None if variant is None else c_text("variant", variant),
        candidates=integer("candidates", candidates) or -1,
        source=bool(source),
        ptx=bool(ptx),
    )
    problem = one_problem(m, n, k, given)
    with context_with(**look_up_settings(given), nvrtc=given.get("nvrtc"), on_miss=given.get("on_miss")) as context:
        return call_for_json(library.gemmtune_explain, context, problem, asked)
