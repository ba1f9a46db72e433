"""Packed weights of each released version, which every later release must read. Never change what is in golden/.

Each .bin file is what pack_weights made of an invented layer, and the .npy file beside it has that layer's weights.
"""

from pathlib import Path

import numpy as np
import pytest

import gemmtune
from support.checkpoints import BF16
from support.exact import assert_same, integers, wide

FILES = sorted((Path(__file__).parent / "golden").glob("*/*.bin"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")


def load(path):
    return gemmtune.PackedWeights(np.fromfile(path, np.uint8)), np.load(path.with_suffix(".npy"))


def test_every_type_of_codes_has_a_file():
    assert {int(np.fromfile(path, np.int32)[3]) for path in FILES} == {17, 18, 19, 20}


@each_file
def test_it_decodes_whole(path):
    packed, weights = load(path)
    np.testing.assert_array_equal(packed.unpack(), weights)


@pytest.mark.emulated
@each_file
def test_it_multiplies(path):
    packed, weights = load(path)
    *experts, n, k = weights.shape
    x, out = integers(3, k, dtype=BF16), np.empty((3, n), np.float32)
    if experts:
        gemmtune.grouped_matmul(x, packed.mT, np.array([0, 3], np.int32), out=out)
    else:
        gemmtune.matmul(x, packed.T, out=out)
    assert_same(out, wide(x) @ weights.reshape(-1, n, k)[-1].T)
