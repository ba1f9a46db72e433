"""The rules of BLAS that Netlib's testers miss, and sizes that they never reach."""

import ctypes
from ctypes import c_double, c_float, c_int64, c_void_p

import numpy as np
import pytest

import gemmtune
from support.exact import assert_same, integers, wide
from support.foreign_arrays import InterfaceArray, Memory, cu
from support.sized_checks import check_far_offsets

pytestmark = pytest.mark.emulated
ROW_MAJOR, COL_MAJOR, NO_TRANS, TRANS, INVALID_ARGUMENT = 101, 102, 111, 112, 1
UNMAPPED = 0x1000
each_routine = pytest.mark.parametrize("dtype", ["float32", "float64"])
each_order = pytest.mark.parametrize("order", [ROW_MAJOR, COL_MAJOR])
each_family = pytest.mark.parametrize(
    "dtype",
    [
        pytest.param("bfloat16", id="hopper"),
        pytest.param("bfloat16", id="ampere", marks=pytest.mark.emulated("a100-sxm-80", "--sms", 4)),
        pytest.param("float32", id="f32"),
    ],
)


def blas(dtype, order, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, trans_b=NO_TRANS):
    """Calls gemmtune_sgemm or gemmtune_dgemm, and returns its message if it refuses."""
    library, context = ctypes.CDLL(gemmtune.library_path()), c_void_p()
    library.gemmtune_last_error.restype = ctypes.c_char_p
    routine, real = (library.gemmtune_sgemm, c_float) if dtype == "float32" else (library.gemmtune_dgemm, c_double)
    assert library.gemmtune_context_create(None, ctypes.byref(context)) == 0
    operands = a, b, c  # They must outlive the kernel.
    a, b, c = (c_void_p(getattr(memory, "pointer", memory)) for memory in operands)
    m, n, k, lda, ldb, ldc = map(c_int64, (m, n, k, lda, ldb, ldc))
    status = routine(context, order, NO_TRANS, trans_b, m, n, k, real(alpha), a, lda, b, ldb, real(beta), c, ldc, None)
    message = library.gemmtune_last_error().decode()
    assert status in (0, INVALID_ARGUMENT), message
    cu("cuCtxSynchronize")
    library.gemmtune_context_destroy(context)
    return message if status else None


@each_routine
@each_order
def test_beta_zero_does_not_read_c_and_padding_is_not_written(dtype, order):
    a, b, c = integers(8, 8, dtype=dtype), integers(8, 8, dtype=dtype), Memory(np.full((8, 12), np.nan, dtype))
    assert blas(dtype, order, 8, 8, 8, 2, Memory(a), 8, Memory(b), 8, 0, c, 12) is None
    assert_same(c.read()[:, :8], 2 * (a @ b if order == ROW_MAJOR else b @ a))
    assert np.isnan(c.read()[:, 8:]).all()


@each_routine
@pytest.mark.parametrize(("alpha", "k", "pointer"), [(0, 8, UNMAPPED), (0, 8, 0), (2, 0, 0), (np.nan, 0, UNMAPPED)])
def test_with_alpha_or_k_zero_c_is_scaled_and_the_inputs_are_not_read(dtype, alpha, k, pointer):
    c = Memory(integers(8, 8, dtype=dtype))
    assert blas(dtype, COL_MAJOR, 8, 8, k, alpha, pointer, 8, pointer, 8, -3, c, 8) is None
    assert_same(c.read(), -3 * c.host)
    c = Memory(np.full((8, 8), np.nan, dtype))
    assert blas(dtype, ROW_MAJOR, 8, 8, k, alpha, pointer, 8, pointer, 8, 0, c, 8) is None
    assert_same(c.read(), np.zeros((8, 8)))


@each_routine
@each_order
def test_empty_sizes_succeed_and_touch_nothing(dtype, order):
    for m, n in ((0, 4), (4, 0), (0, 0)):
        assert blas(dtype, order, m, n, 4, 1, UNMAPPED, 4, UNMAPPED, 4, 2, UNMAPPED, 4) is None


@each_order
@pytest.mark.parametrize("size", [0, 4])
def test_a_leading_dimension_of_zero_is_refused_even_when_empty(order, size):
    for name in ("lda", "ldb", "ldc"):
        lda, ldb, ldc = (0 if name == each else 4 for each in ("lda", "ldb", "ldc"))
        message = blas("float32", order, size, size, size, 1, UNMAPPED, lda, UNMAPPED, ldb, 0, UNMAPPED, ldc)
        assert message.startswith(f"{name} is 0"), message


def test_sgemm_keeps_every_bit_of_f32():
    a = Memory(np.full((64, 64), 1 + 2.0**-20, "f4"))
    identity, c = Memory(np.eye(64, dtype="f4")), Memory(np.zeros((64, 64), "f4"))
    assert blas("float32", ROW_MAJOR, 64, 64, 64, 1, a, 64, identity, 64, 0, c, 64, TRANS) is None
    assert_same(c.read(), a.host)


@each_family
def test_the_same_rules_hold_for_matmul(dtype):
    a, w = integers(70, 64, dtype=dtype), integers(72, 64, dtype=dtype)
    out = InterfaceArray(np.full((80, 88), np.nan, dtype), lambda whole: whole[:70, :72])
    expected = out.memory.host.copy()
    gemmtune.matmul(InterfaceArray(a), InterfaceArray(w, np.transpose), out=out, c=out, beta=0)
    expected[:70, :72] = wide(a) @ wide(w).T
    assert_same(out.memory.read(), expected)

    expected[:70, :72] *= 2
    nans = (InterfaceArray(np.full(shape, np.nan, dtype)) for shape in ((70, 64), (64, 72)))
    gemmtune.matmul(*nans, out=out, alpha=0, beta=2)
    assert_same(out.memory.read(), expected)


@each_family
@pytest.mark.parametrize("axis", ["rows", "k", "batch"])
def test_offsets_past_2_to_the_32(dtype, axis):
    check_far_offsets(dtype, axis, 2**32)


@pytest.mark.parametrize(
    ("dtype", "rows", "batch"),
    [
        ("float32", 1, 65_537),
        pytest.param("float32", 1, 65_535, marks=pytest.mark.slow),
        pytest.param("float32", 1, 65_536, marks=pytest.mark.slow),
        pytest.param("bfloat16", 2, 65_537, marks=pytest.mark.slow),
        pytest.param("float32", 2, 65_537, marks=pytest.mark.slow),
    ],
)
def test_batch_counts_above_65535(dtype, rows, batch):
    a, b = integers(rows, 8, dtype=dtype), integers(batch, 8, rows, dtype=dtype)
    launches = gemmtune.stats()["launches"]
    assert_same(gemmtune.matmul(a, b), wide(a) @ wide(b))
    assert gemmtune.stats()["launches"] == launches + 1
