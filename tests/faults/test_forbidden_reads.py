"""No kernel reads or writes what is not its own, however it divides the work.

The emulator faults on the first byte past an allocation, so an operand that ends with its last element has a guard.
"""

import numpy as np
import pytest

from support.c_calls import COL_MAJOR, F16, F32, NN, NT, ROW_MAJOR, TN, Context, problem
from support.exact import assert_same, integers, wide
from support.foreign_arrays import Memory

pytestmark = pytest.mark.emulated
UNMAPPED = 0x1000


def ways_to_split(context, sizes):
    """The best variant of each kernel for each way that it can divide K, and for not dividing it."""
    ways = {}
    for candidate in context.candidates(sizes, limit=256)["candidates"]:
        variant = candidate["variant"]
        whole = {"split_k": 1, "cluster_k": 1, "stream_k": 0}
        way = [name for name, value in whole.items() if variant.get(name, value) != value]
        ways.setdefault((variant["kernel"], *way), candidate["text"])
    return ways


@pytest.mark.parametrize("k", [9, 4105])
def test_beta_zero_reads_no_c_whether_or_not_k_is_split(k):
    a, w = Memory(integers(33, k)), Memory(integers(17, k))
    with Context() as context:
        sizes = problem(33, 17, k, F32, beta=0)
        ways = ways_to_split(context, sizes)
        assert any(len(way) > 1 for way in ways) == (k > 9), ways
        for variant in ways.values():
            for c in ("in place", UNMAPPED):
                out = Memory(np.full((33, 17), np.nan, "f4"))
                context.gemm(sizes, a.pointer, w.pointer, out.pointer, out.pointer if c == "in place" else c, variant)
                assert_same(out.read(), wide(a.host) @ wide(w.host).T)


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("", id="h100"),
        pytest.param("", id="b200", marks=[pytest.mark.emulated("b200", "--sms", 4), pytest.mark.slow]),
    ],
)
def test_no_split_keeps_its_partial_sums_in_f16(device):
    # Each half of K sums to 131072 in size, which f16 cannot hold.
    k = 16384
    a, w = Memory(np.full((16, k), 4, "f2")), Memory(np.tile(np.repeat([4, -4], k // 2), (16, 1)).astype("f2"))
    with Context() as context:
        sizes = problem(16, 16, k, F16)
        splits = {way: variant for way, variant in ways_to_split(context, sizes).items() if len(way) > 1}
        assert len({way[1] for way in splits}) > 1, splits
        for variant in splits.values():
            out = Memory(np.full((16, 16), np.nan, "f2"))
            context.gemm(sizes, a.pointer, w.pointer, out.pointer, variant=variant)
            assert_same(out.read(), np.zeros((16, 16)))


class Padded:
    """A matrix with NaN between its lines, in memory that ends with its last element."""

    def __init__(self, values, ld):
        self.ld, self.length = ld, values.shape[1]
        self.memory = Memory(self.flattened(values))

    def flattened(self, values):
        whole = np.full((len(values), self.ld), np.nan, values.dtype)
        whole[:, : self.length] = values
        return whole.ravel()[: whole.size - self.ld + self.length]


@pytest.mark.parametrize(
    ("ld", "layout"),
    [(48, NT), pytest.param(41, NN, marks=pytest.mark.slow), pytest.param(48, TN, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("order", [ROW_MAJOR, COL_MAJOR])
def test_padding_is_neither_read_nor_written_and_nothing_past_the_end_is(order, ld, layout):
    m, n, k = 35, 35, 27
    a, b, c = (integers(*shape, dtype="f2") for shape in ((m, k), (k, n), (m, n)))

    def stored(matrix, transposed=False):
        return matrix.T if transposed != (order == COL_MAJOR) else matrix

    left, right, out = Padded(stored(a, layout == TN), ld), Padded(stored(b, layout == NT), ld), Padded(stored(c), ld)
    sizes = problem(m, n, k, F16, order=order, layout=layout, beta=1, lda=ld, ldb=ld, ldd=ld)
    with Context() as context:
        context.gemm(sizes, left.memory.pointer, right.memory.pointer, out.memory.pointer)
    assert_same(out.memory.read(), out.flattened(stored(wide(a) @ wide(b) + wide(c))))
