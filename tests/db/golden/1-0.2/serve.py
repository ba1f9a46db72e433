"""A program of release 0.2. prepared/ holds its problems: a dense one, a complex one, packed weights and experts."""

import json

import ml_dtypes
import numpy as np

import gemmtune

random = np.random.default_rng(0)
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def integers(*shape):
    return random.integers(-2, 3, shape).astype(ml_dtypes.bfloat16)


def mxfp4(*shape):
    """The packed weights, and their values."""
    codes = random.integers(0, 16, shape, dtype=np.uint8)
    blocks = (codes[..., ::2] | codes[..., 1::2] << 4).reshape(*shape[:-1], -1, 16)
    scales = random.integers(122, 124, blocks.shape[:-1], dtype=np.uint8)
    packed = gemmtune.pack_weights({"blocks": blocks, "scales": scales}, {"quant_method": "mxfp4"})
    return packed, E2M1[codes] * np.repeat(2.0 ** (scales - 127.0), 32, axis=-1)


def assert_rounded(found, exact):
    np.testing.assert_array_equal(found.astype(float), exact.astype(found.dtype).astype(float))


x, w = integers(128, 128), integers(128, 128)
assert_rounded(gemmtune.matmul(x, w.T), x.astype(float) @ w.astype(float).T)

z = (random.integers(-2, 3, (24, 24)) + 1j * random.integers(-2, 3, (24, 24))).astype(np.complex64)
np.testing.assert_array_equal(gemmtune.matmul(z, z), z @ z)

packed, values = mxfp4(256, 512)
x = integers(1, 512)
assert_rounded(gemmtune.matmul(x, packed.T), x.astype(float) @ values.T)

(up, up_values), (down, down_values) = mxfp4(2, 128, 256), mxfp4(2, 256, 64)
x, ids = integers(48, 256), random.integers(0, 2, (48, 1), dtype=np.int32)
g, u = np.split(np.einsum("tk,tnk->tn", x.astype(float), up_values[ids[:, 0]]), 2, axis=1)
expected = np.einsum("tk,tnk->tn", g / (1 + np.exp(-g)) * u, down_values[ids[:, 0]])
y = gemmtune.experts(x, up, down, ids, np.ones((48, 1), np.float32))
np.testing.assert_allclose(y.astype(float), expected, atol=0.02 * abs(expected).max())

print(json.dumps(gemmtune.stats()))
