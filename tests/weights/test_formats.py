"""Every format packs to the description that its config implies, and unpacks to exactly its weights."""

import functools
import json

import numpy as np
import pytest

import gemmtune
from gemmtune._weights import flags_of
from support import checkpoints as write
from support.checkpoints import BF16, E4M3

F32, F16, BF, E4, E8 = 2, 3, 4, 5, 16
INT4, INT8, FP4, FP8 = range(17, 21)


def pack(layer, **options):
    return gemmtune.pack_weights(layer.tensors, layer.config, **options)


def assert_holds(packed, weights):
    assert packed.shape == weights.shape
    np.testing.assert_array_equal(packed.unpack("float64"), weights)


def described(packed):
    return tuple(packed.problem_fields[name] for name in ("type_b", "group_size", "type_group_scale", "zero_points"))


def ordered(packed):
    return packed.problem_fields["act_order"], packed.problem_fields["k_padding"]


# The writer, its settings, and the codes, group size, group scales and zero points of the result.
FORMATS = {
    "gptq": (write.gptq, {}, (INT4, 128, F16, 0)),
    "gptq asymmetric": (write.gptq, {"sym": False, "group": 32}, (INT4, 32, F16, 1)),
    "gptq v2": (write.gptq, {"sym": False, "version": 2, "group": 1024}, (INT4, 256, F16, 1)),
    "gptq act-order": (write.gptq, {"sym": False, "desc_act": True, "group": 64}, (INT4, 64, F16, 1)),
    "gptq 8 act-order": (write.gptq, {"bits": 8, "sym": False, "desc_act": True, "group": 96}, (INT8, 32, F16, 1)),
    "gptq 8 channel": (write.gptq, {"bits": 8, "group": -1, "desc_act": True}, (INT8, 0, F32, 0)),
    "gptq asymmetric channel": (write.gptq, {"sym": False, "group": -1}, (INT4, 256, F16, 1)),
    "awq": (write.awq, {}, (INT4, 128, F16, 1)),
    "awq odd groups": (write.awq, {"group": 24}, (INT4, 32, F16, 1)),
    "ct": (write.compressed_int, {"group": 16}, (INT4, 16, BF, 0)),
    "ct asymmetric": (write.compressed_int, {"symmetric": False, "actorder": True}, (INT4, 128, BF, 1)),
    "ct 8": (write.compressed_int, {"bits": 8, "symmetric": False, "dtype": np.float32}, (INT8, 128, F32, 1)),
    "ct channel": (write.compressed_int, {"symmetric": False, "group": -1}, (INT4, 256, BF, 1)),
    "ct loose": (write.compressed_int, {"packed": False, "symmetric": False}, (INT4, 128, BF, 1)),
    "ct loose 8": (write.compressed_int, {"packed": False, "bits": 8, "group": -1}, (INT8, 0, F32, 0)),
    "ct fp8 tensor": (write.fp8, {"writer": "compressed"}, (FP8, 0, F32, 0)),
    "ct fp8 channel": (write.fp8, {"writer": "compressed", "cover": "channel"}, (FP8, 0, F32, 0)),
    "ct fp8 block": (write.fp8, {"writer": "compressed", "cover": (128, 128)}, (FP8, 128, F32, 0)),
    "ct nvfp4": (write.nvfp4, {"writer": "compressed"}, (FP4, 16, E4, 0)),
    "ct mxfp4": (write.mx, {}, (FP4, 32, E8, 0)),
    "ct mxfp8": (write.mx, {"bits": 8}, (FP8, 32, E8, 0)),
    "fp8 tensor": (write.fp8, {}, (FP8, 0, F32, 0)),
    "fp8 block": (write.fp8, {"cover": (48, 64)}, (FP8, 64, F32, 0)),
    "fp8 odd block": (write.fp8, {"cover": (3, 100)}, (FP8, 16, F32, 0)),
    "modelopt fp8": (write.fp8, {"writer": "modelopt", "cover": "channel"}, (FP8, 0, F32, 0)),
    "modelopt fp8 block": (write.fp8, {"writer": "modelopt", "cover": (128, 128)}, (FP8, 128, F32, 0)),
    "modelopt nvfp4": (write.nvfp4, {"tensor_scale": 0.3}, (FP4, 16, E4, 0)),
    "modelopt int4": (write.modelopt_int4, {}, (INT4, 128, F32, 0)),
}
# Their scales are not in the model's type, which is all that a config can say.
UNFORESEEN = {"ct 8"}


def layer_of(name, n, k, **given):
    writer, settings, _ = FORMATS[name]
    return writer(n, k, rough=True, **settings, **given)


@pytest.mark.parametrize("name", FORMATS)
def test_any_size_loses_nothing(name):
    sizes = [(2, 2), (8, 256), (134, 330), (290, 1032)]
    if "fp4" not in name and name != "modelopt int4":
        sizes += [(1, 1), (37, 131)]
    for n, k in sizes:
        layer = layer_of(name, n, k)
        packed = pack(layer)
        assert_holds(packed, layer.weights)
        assert described(packed) == FORMATS[name][2]


@pytest.mark.parametrize("name", FORMATS)
def test_fused_experts_come_stacked_or_one_by_one(name):
    gate = [layer_of(name, 10, 200) for _ in range(3)]
    # Layers with one input have one order.
    orders = [layer.tensors.get("g_idx", layer.tensors.get("weight_g_idx")) for layer in gate]
    up = [layer_of(name, 132, 200, **({} if g_idx is None else {"g_idx": g_idx})) for g_idx in orders]
    config, parts = gate[0].config, [write.stacked(gate), write.stacked(up)]
    together = gemmtune.pack_weights([part.tensors for part in parts], config)
    apart = gemmtune.pack_experts([[g.tensors, u.tensors] for g, u in zip(gate, up, strict=True)], config, threads=5)
    assert_holds(together, np.concatenate([part.weights for part in parts], axis=1))
    assert together.problem_fields["groups"] == 3
    np.testing.assert_array_equal(apart.data, together.data)


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in UNFORESEEN])
def test_a_model_s_config_gives_the_problem_that_its_packed_weights_have(name, tmp_path):
    layer = layer_of(name, 256, 512)
    model = {"model_type": "llama", "hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8}
    model |= {"num_hidden_layers": 1, "dtype": "bfloat16", "quantization_config": layer.config}
    (tmp_path / "config.json").write_text(json.dumps(model))
    problems = gemmtune.workload(tmp_path, tokens=1, weight_only=True)["problems"]
    [foreseen] = [problem for problem in problems if problem["name"] == "down_proj"]
    [actual] = gemmtune.workload("1x256x512", **flags_of(pack(layer).T))["problems"]
    assert foreseen | {"name": "", "count": 1} == actual | {"name": "", "count": 1}


def test_the_bytes_do_not_depend_on_the_threads_or_on_the_format():
    random = np.random.default_rng(0)
    given = {"codes": random.integers(0, 16, (700, 200)), "zeros": random.integers(0, 16, (700, 2))}
    given["scales"] = random.uniform(1, 2, (700, 2))
    layers = [write.gptq(700, 200, sym=False, version=version, **given) for version in (1, 2)]
    layers += [write.awq(700, 200, **given), write.compressed_int(700, 200, symmetric=False, dtype="f2", **given)]
    assert len({pack(layer, threads=threads).data.tobytes() for layer in layers for threads in (1, 2, 64)}) == 1


@pytest.mark.parametrize(
    ("counts", "shuffled", "expected"),
    [
        ([32, 32, 32], False, (0, 0)),
        ([32, 32, 8], False, (0, 0)),
        ([32, 0, 32, 0], False, (0, 0)),
        ([32, 32, 32], True, (1, 0)),
        ([32, 32, 8], True, (1, 0)),
        ([8, 32, 32], False, (1, 24)),
        ([20, 0, 31, 5, 0], True, (1, 13)),
    ],
)
def test_columns_move_only_if_they_must(counts, shuffled, expected):
    g_idx = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    g_idx = np.random.default_rng(1).permutation(g_idx) if shuffled else g_idx
    layer = write.gptq(8, len(g_idx), group=32, sym=False, desc_act=True, g_idx=g_idx, groups=len(counts))
    assert ordered(pack(layer)) == expected
    assert_holds(pack(layer), layer.weights)


def test_experts_with_their_own_orders_share_the_longest_padding():
    orders = [np.repeat(np.arange(3, dtype=np.int32), counts) for counts in ([32, 32, 0], [10, 30, 24], [31, 1, 32])]
    layer = write.stacked([write.gptq(8, 64, group=32, sym=False, g_idx=g_idx, groups=3) for g_idx in orders])
    assert ordered(pack(layer)) == (1, 32)
    assert_holds(pack(layer), layer.weights)


def test_zero_points_are_kept_if_the_config_or_the_data_needs_them():
    assert described(pack(write.gptq(8, 128, sym=False, zeros=8)))[3] == 1
    plain, needy = write.gptq(8, 128), write.gptq(8, 128, zeros=np.arange(8)[:, None])
    fused = gemmtune.pack_weights([plain.tensors, needy.tensors], plain.config)
    assert described(fused)[3] == 1
    assert_holds(fused, np.concatenate([plain.weights, needy.weights]))


@pytest.mark.parametrize("prefix", ["gate_up_proj_", "down_proj_", "mlp1_weight.", ""])
def test_gpt_oss(prefix):
    layer = write.gpt_oss(3, 10, 96, prefix, rough=True)
    assert_holds(pack(layer.changed(down_proj_bias=np.ones((3, 10), BF16))), layer.weights)


@pytest.mark.parametrize(
    ("scales", "codes", "stored"),
    [([0, 128], None, E8), ([254, 158], None, E8), ([254, 157], None, F32), ([254, 0], [7] * 32 + [0, 8] * 16, E8)],
)
def test_e8m0_scales_become_f32_only_if_a_line_spans_too_much(scales, codes, stored):
    layer = write.mx(3, 64, scales=scales, codes=codes)
    assert described(pack(layer))[2] == stored
    assert_holds(pack(layer), layer.weights)


@pytest.mark.parametrize(("least", "stored"), [(0, BF), (2.0**-6, BF), (2.0**-7, F32)])
def test_bf16_scales_become_f32_only_if_a_line_spans_too_much(least, stored):
    layer = write.compressed_int(3, 64, group=32, scales=[2.0**90, least])
    assert described(pack(layer))[2] == stored
    assert_holds(pack(layer), layer.weights)


@pytest.mark.parametrize("name", ["ct mxfp4", "ct mxfp8", "ct nvfp4", "modelopt nvfp4", "fp8 tensor", "ct fp8 channel"])
def test_raw_bits_and_an_empty_config_serve_where_nothing_is_in_doubt(name):
    layer = layer_of(name, 6, 96)
    raw = {key: t.view(f"u{t.itemsize}") if t.dtype in (E4M3, BF16) else t for key, t in layer.tensors.items()}
    np.testing.assert_array_equal(gemmtune.pack_weights(raw, layer.config).data, pack(layer).data)
    np.testing.assert_array_equal(gemmtune.pack_weights(layer.tensors, {}).data, pack(layer).data)


def test_strides_other_tensors_and_the_form_of_the_config_change_nothing():
    layer = write.gptq(16, 256, sym=False)
    tensors = {name: np.asfortranarray(t.astype(t.dtype.newbyteorder(">"))) for name, t in layer.tensors.items()}
    tensors |= {"bias": np.ones(16, bool), "input_scale": 0.5, "absent": None, "g_idx": np.empty(0, np.int32)}
    older = {name: value for name, value in layer.config.items() if name not in ("quant_method", "checkpoint_format")}
    for config in (json.dumps(layer.config), older):
        np.testing.assert_array_equal(gemmtune.pack_weights(tensors, config).data, pack(layer).data)


def test_gptq_s_dynamic_goes_by_the_layer_s_name():
    usual, wide = write.gptq(8, 256), write.gptq(8, 256, bits=8, group=64)
    rules = {r"-:.*\.0\.mlp": {}, r"+:.*\.mlp\.": {"bits": 8, "group_size": 64}}
    config = usual.config | {"dynamic": rules}
    assert_holds(gemmtune.pack_weights(usual.tensors, config, name="model.layers.1.self_attn.o_proj"), usual.weights)
    for name in ("model.layers.1.mlp.up_proj", None):
        assert_holds(gemmtune.pack_weights(wide.tensors, config, name=name), wide.weights)
    with pytest.raises(gemmtune.Error, match=r"model.layers.0.mlp.up_proj cannot be packed: .* not quantised"):
        gemmtune.pack_weights(wide.tensors, config, name="model.layers.0.mlp.up_proj")


def test_config_groups_go_by_name_then_pattern_then_class():
    layers = {"Linear": write.compressed_int(8, 64, group=32), "re:.*mlp": write.nvfp4(8, 64, "compressed")}
    layers["model.mlp.down_proj"] = write.compressed_int(8, 64, group=32, symmetric=False)
    groups = {
        target: layer.config["config_groups"]["group_0"] | {"targets": [target], "format": layer.config["format"]}
        for target, layer in layers.items()
    }
    config = {"quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups": groups}
    attempt = functools.partial(gemmtune.pack_weights, quantization_config=config)
    for name, layer in zip(["model.q_proj", "model.mlp.up_proj", "model.mlp.down_proj"], layers.values(), strict=True):
        assert_holds(attempt(layer.tensors, name=name), layer.weights)
    assert_holds(attempt(layers["re:.*mlp"].tensors), layers["re:.*mlp"].weights)
    with pytest.raises(ValueError, match=r"2 of the schemes .* give a layer's name"):
        attempt(layers["model.mlp.down_proj"].tensors)


def test_modelopt_s_own_file_may_mix_precisions():
    layers = {"model.a": write.nvfp4(8, 64), "model.b": write.fp8(8, 64, writer="modelopt")}
    listed = {name: {"quant_algo": layer.config["quant_algo"]} for name, layer in layers.items()}
    config = {"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": listed}}
    for name, layer in layers.items():
        assert_holds(gemmtune.pack_weights(layer.tensors, config, name=name), layer.weights)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_unpacking_rounds_once(dtype):
    scales = np.exp2(np.random.default_rng(2).uniform(-40, 20, (300, 1)))
    layer = write.fp8(300, 64, "channel", scales=scales, rough=True)
    with np.errstate(over="ignore"):
        nearest = layer.weights.astype(np.float32)
        if dtype != "float32":
            # Rounding to odd first keeps the second rounding from being a double one.
            bits = (nearest.view(np.uint32) - (np.abs(nearest) > np.abs(layer.weights))) | (nearest != layer.weights)
            nearest = bits.astype(np.uint32).view(np.float32).astype(dtype)
    unpacked = pack(layer).T.unpack(dtype)
    assert unpacked.dtype == dtype
    assert unpacked.T.tobytes() == nearest.tobytes()
