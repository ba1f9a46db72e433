"""The NVFP4 packer against ml_dtypes, and matmul on what it packs."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

import gemmtune
from support.exact import integers, wide

E2M1, E4M3 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn
B200, RTX_5090 = ("b200", "--sms", 4), ("rtx-5090", "--sms", 4)


def normal(*shape, dtype="float32"):
    random = np.random.default_rng(sum(shape))
    return (random.normal(size=shape) * 2.0 ** random.integers(-12, 4, (shape[0], 1))).astype(dtype)


def untiled(packed):
    """The values and their scales, both of shape (lines, k), with the scales' padding after the last line and group."""
    lines, k = packed.shape
    tiles = packed.scales.view(E4M3).reshape(-(-lines // 128), -(-k // 64), 32, 4, 4)
    scales = wide(tiles.transpose(0, 3, 2, 1, 4).reshape(tiles.shape[0] * 128, -1))
    codes = np.stack([packed.values & 15, packed.values >> 4], axis=-1).reshape(lines, k)
    return wide(codes.view(E2M1)), scales


def unpacked(packed):
    values, scales = untiled(packed)
    return values * scales.repeat(16, axis=1)[: values.shape[0], : values.shape[1]] * packed.tensor_scale


def nearest(values, dtype):
    """Ties go to the even code. This avoids the double rounding of a cast from float64."""
    grid = wide(np.arange(8 if dtype is E2M1 else 127, dtype=np.uint8).view(dtype))
    order = np.argsort(np.arange(len(grid)) % 2, kind="stable")
    return np.sign(values) * grid[order][np.abs(np.abs(values)[..., None] - grid[order]).argmin(axis=-1)]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_each_scale_and_value_is_the_nearest(dtype, order):
    matrix = np.asarray(normal(131, 80, dtype=dtype), order=order)
    packed = gemmtune.pack_nvfp4(matrix)
    values, scales = untiled(packed)
    assert packed.tensor_scale == np.float32(np.abs(wide(matrix)).max() / (6 * 448))
    expected = nearest(np.abs(wide(matrix)).reshape(131, 5, 16).max(axis=2) / (6 * packed.tensor_scale), E4M3)
    np.testing.assert_array_equal(scales, np.pad(expected, ((0, 125), (0, 3))))
    units = expected.repeat(16, axis=1) * packed.tensor_scale
    np.testing.assert_array_equal(values, nearest(wide(matrix) / np.where(units == 0, np.inf, units), E2M1))


def test_a_given_scale_is_kept_and_ties_go_to_even():
    line = [6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -6, -0.25, -0.75, -1.25, -1.75, -2.5, -3.5, -5]
    packed = gemmtune.pack_nvfp4(np.array([line, [1e6] * 16, [0] * 16])[:, ::-1], tensor_scale=1)
    rounded = [6, 0, 1, 1, 2, 2, 4, 4, -6, 0, -1, -1, -2, -2, -4, -4]
    np.testing.assert_array_equal(unpacked(packed), [rounded[::-1], [6 * 448] * 16, [0] * 16])
    assert gemmtune.pack_nvfp4(np.zeros((2, 16))).tensor_scale == 1


@pytest.mark.parametrize(
    ("matrix", "options", "error", "message"),
    [
        (np.ones((2, 24)), {}, ValueError, "k is 24, but must be a multiple of 16"),
        (np.ones(16), {}, ValueError, r"shape \(16,\)"),
        (np.ones((2, 16), "int8"), {}, TypeError, "dtype int8"),
        (np.full((2, 16), np.inf, "float16"), {}, ValueError, "value 0 of line 0 is not a finite"),
        (np.ones((2, 16)), {"tensor_scale": 0}, ValueError, "tensor_scale is 0"),
    ],
)
def test_the_packer_names_what_it_refuses(matrix, options, error, message):
    with pytest.raises(error, match=message):
        gemmtune.pack_nvfp4(matrix, **options)


def check_product():
    x, w, bias = gemmtune.pack_nvfp4(normal(70, 288)), gemmtune.pack_nvfp4(normal(288, 136).T), integers(136)
    product, magnitude = unpacked(x) @ unpacked(w).T, np.abs(unpacked(x)) @ np.abs(unpacked(w)).T
    result = gemmtune.matmul(x, w.T, alpha=2, bias=bias, out_dtype="f32")
    assert np.all(np.abs(result - (2 * product + bias)) <= 2**-18 * (magnitude + np.abs(bias)))
    out = np.empty((70, 136), "float32", order="F")
    gemmtune.matmul(x, w.T, out=out)
    assert np.all(np.abs(out - product) <= 2**-19 * magnitude)
    on_gpu = gemmtune.matmul(x.to_device(), w.to_device().T).to_numpy()
    assert on_gpu.dtype == "bfloat16"
    assert np.all(np.abs(wide(on_gpu) - product) <= 2**-8 * magnitude)


@pytest.mark.emulated(*B200)
def test_matmul_on_tcgen05():
    check_product()


@pytest.mark.emulated(*RTX_5090)
def test_matmul_on_block_scaled_mma():
    check_product()


@pytest.mark.emulated
def test_matmul_on_an_older_card():
    check_product()


@pytest.mark.emulated
def test_matmul_names_what_it_refuses():
    x = gemmtune.pack_nvfp4(normal(32, 32))
    column_major = dataclasses.replace(x, values=np.asfortranarray(x.values))
    for arguments, options, error, message in [
        ((x, x), {}, ValueError, "b is packed across k.*pack_nvfp4"),
        ((normal(32, 32), x.T), {}, TypeError, "a is a plain array"),
        ((x, gemmtune.pack_nvfp4(normal(32, 48)).T), {}, ValueError, r"b has shape \(48, 32\)"),
        ((x, x.T), {"scale_a": 2.0}, ValueError, "carry their own scales"),
        ((dataclasses.replace(x, scales=x.scales[:64]), x.T), {}, ValueError, "must be 512 contiguous bytes"),
        ((column_major, x.T), {}, Exception, "only contiguous along K.*gemmtune_nvfp4_pack"),
    ]:
        with pytest.raises(error, match=message):
            gemmtune.matmul(*arguments, **options)
    with pytest.raises(TypeError, match="a plan takes only arrays"):
        gemmtune.plan(x, x.T)


@pytest.mark.parametrize(("device", "kernel"), [("b200", "blackwell"), ("rtx-5090", "scaled_mma")])
def test_tuning_verifies_and_times_the_native_kernel(cli, db, device, kernel):
    arguments = "tune", "200x136x544", "--dtype", "nvfp4", "--effort", "quick", "--db", db
    (result,) = cli.on(device, "--sms", 4).json(*arguments)["results"]
    assert (result["origin"], result["variant"]["kernel"]) == ("emulated", kernel)
    assert not result.get("failures")


def test_verification_rejects_a_kernel_that_writes_nothing(cli, db):
    arguments = "tune", "200x136x544", "--dtype", "nvfp4", "--effort", "quick", "--db", db
    done = cli.on("b200", "--sms", 4)(*arguments, env={"GEMMTUNE_EMULATOR_FAIL": "skip:tcgen05"}, status=None)
    assert "elements are wrong" in done.stdout + done.stderr


def test_the_command_line_points_other_layouts_to_the_packer(cli):
    problem = "64x64x64", "--dtype", "nvfp4", "--device", "b200"
    assert "gemmtune_nvfp4_pack" in cli("explain", *problem, "--layout", "nn", status=2).stderr
    assert "gemmtune_nvfp4_pack" in cli("explain", *problem, "--order", "col", status=2).stderr
    assert "no frontier" in cli("frontier", *problem, status=2).stderr
    assert "checked on the emulator only" in cli("devices").stdout
