"""The packed bytes, read as docs/packed-format.md describes them, and what happens to damaged ones."""

import copy
import pickle
import struct

import numpy as np
import pytest

import gemmtune
from support import checkpoints as write

HEADER = struct.Struct("<8s2i3q6i")
FIELDS = ["magic", "version", "type", "bytes", "n", "k", "experts", "group_size", "scales", "zeros", "order", "padding"]


def pack(layer):
    return gemmtune.pack_weights(layer.tensors, layer.config)


def header_of(data):
    return dict(zip(FIELDS, HEADER.unpack_from(data), strict=True))


def with_header(data, **fields):
    described = HEADER.pack(*(header_of(data) | fields).values())
    checksum = 0xCBF29CE484222325
    for byte in described:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return np.concatenate([np.frombuffer(described + struct.pack("<Q184x", checksum), np.uint8), data[256:]])


def parts_of(data, *sizes):
    starts = 256 + np.cumsum([0] + [-(-size // 128) * 128 for size in sizes])
    assert starts[-1] == len(data)
    for start, size, end in zip(starts, sizes, starts[1:], strict=False):
        assert not data[start + size : end].any()
        yield data[start : start + size]


def plane(part, dtype, n):
    """With a row for each line."""
    return part.view(dtype).reshape(-1, n, 4 // np.dtype(dtype).itemsize).transpose(1, 0, 2).reshape(n, -1)


def test_every_part_lies_where_the_format_says_and_padding_is_zero_weights():
    g_idx = np.random.default_rng(0).permutation(np.repeat(np.arange(3, dtype=np.int32), [20, 32, 7]))
    layer = write.gptq(5, 59, group=32, sym=False, desc_act=True, g_idx=g_idx, rough=True)
    data = pack(layer).data
    assert list(header_of(data).values()) == [b"GEMMTPKW", 1, 17, len(data), 5, 59, 0, 32, 3, 1, 1, 12]
    np.testing.assert_array_equal(with_header(data), data)

    codes, line_scales, scales, zeros, order = parts_of(data, 5 * 128 // 2, 5 * 4, 2 * 5 * 4, 5 * 4, 71 * 4)
    k = np.arange(128)
    codes = codes.view(np.uint32).reshape(5, -1)[:, k // 32 * 4 + k // 2 % 4] >> (k % 2 * 16 + k % 32 // 8 * 4) & 15
    weights = (codes - plane(zeros, "u1", 5)[:, k // 32]) * plane(scales, "f2", 5)[:, k // 32].astype(float)
    order = np.pad(order.view(np.int32), (0, 128 - 71), constant_values=-1)
    np.testing.assert_array_equal(order[order >= 0], np.argsort(g_idx, kind="stable"))
    np.testing.assert_array_equal(weights, np.where(order >= 0, layer.weights[:, order], 0))
    np.testing.assert_array_equal(line_scales.view("f4"), 1)


def test_a_line_s_excess_leaves_its_e8m0_scales():
    data = pack(write.mx(2, 128, scales=[[200, 190, 104, 150], [128, 0, 5, 127]])).data
    _, line_scales, scales = parts_of(data, 2 * 64, 2 * 4, 2 * 4)
    assert line_scales.view("f4").tolist() == [2.0**72, 1]
    assert plane(scales, "u1", 2).tolist() == [[128, 118, 32, 78], [128, 0, 5, 127]]


def test_a_line_s_excess_leaves_its_bf16_scales():
    scales = [[-48, 0, 0.75, 2.0**-40], [3.5, -0.0, 2.0**-130, 1]]
    data = pack(write.compressed_int(2, 128, group=32, scales=scales)).data
    _, line_scales, scales = parts_of(data, 2 * 64, 2 * 4, 2 * 8)
    assert line_scales.view("f4").tolist() == [16, 1]
    assert plane(scales, write.BF16, 2).tolist() == [[-3, 0, 0.75 / 16, 2.0**-44], [3.5, 0, 2.0**-130, 1]]


def test_packed_weights_survive_a_file_a_pickle_and_a_copy(tmp_path):
    layer = write.gpt_oss(2, 8, 64)
    packed = pack(layer)
    packed.data.tofile(tmp_path / "layer.bin")
    stored = gemmtune.PackedWeights(np.memmap(tmp_path / "layer.bin", mode="r"))
    assert stored.problem_fields == packed.problem_fields
    for transposed in (stored.mT, pickle.loads(pickle.dumps(packed.T)), copy.deepcopy(packed.T)):
        assert transposed.shape == (2, 64, 8)
        np.testing.assert_array_equal(transposed.T.unpack(), layer.weights)


DATA = pack(write.gptq(8, 64, group=32, desc_act=True)).data


def test_any_changed_bit_of_the_header_is_noticed():
    for bit in range(8 * 256):
        damaged = DATA.copy()
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match=r"not packed weights|version of the packed weights|is damaged"):
            gemmtune.PackedWeights(damaged)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (
            with_header(DATA, version=2),
            gemmtune.Error,
            "is 2, but this release reads packed weights only up to version 1",
        ),
        (with_header(DATA, n=80), ValueError, "damaged: it gives"),
        (with_header(DATA, n=2**30, k=2**30, experts=2**30), ValueError, r"from 1 to 2\^52"),
        (with_header(DATA, type=4), ValueError, "must be one of the packed types"),
        (with_header(DATA, group_size=48), ValueError, "group_size is 48"),
        (DATA[:-1], ValueError, f"has {len(DATA) - 1} bytes, but its header describes {len(DATA)}"),
        (DATA[:100], ValueError, "have 100 bytes, but their header alone has 256"),
        (DATA.repeat(2)[::2], ValueError, "one contiguous axis"),
        (DATA.view(np.int32), TypeError, "dtype int32"),
    ],
)
def test_other_data_is_refused(data, error, message):
    with pytest.raises(error, match=message):
        gemmtune.PackedWeights(data)


@pytest.mark.parametrize("column", [64, -2, -1, DATA[-8:].view(np.int32)[0]])
def test_a_damaged_order_is_not_followed(column):
    damaged = DATA.copy()
    damaged[-4:].view(np.int32)[0] = column
    with pytest.raises(ValueError, match=r"damaged: .*their order"):
        gemmtune.PackedWeights(damaged).unpack()
