"""Which layers of a model are quantised, under the settings of compressed-tensors and of ModelOpt."""

import json

import pytest

MODEL = {"model_type": "llama", "hidden_size": 256, "intermediate_size": 640, "num_attention_heads": 8}
MODEL |= {"num_key_value_heads": 2, "num_hidden_layers": 12, "vocab_size": 1000, "dtype": "float16"}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
BODY = ("qkv_proj", "o_proj", "gate_up_proj", "down_proj")


@pytest.fixture
def read(cli, tmp_path):
    def read(settings, *flags, model=MODEL, **options):
        (tmp_path / "config.json").write_text(json.dumps(model | {"quantization_config": settings}))
        return cli.json("workload", tmp_path, "--tokens", 3, *flags, **options)

    return read


def counts(report, dtype):
    return {problem["name"]: problem["count"] for problem in report["problems"] if problem["a"] == dtype}


def operand(kind, bits, strategy, **more):
    return {"type": kind, "num_bits": bits, "strategy": strategy, **more}


def compressed(weights, inputs, ignore=(), targets=("Linear",)):
    group = {"targets": targets, "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}, "ignore": ignore}


FP8 = operand("float", 8, "channel"), operand("float", 8, "token")
FP4 = operand("float", 4, "tensor_group", group_size=16)
BLOCKS = operand("float", 8, "block", block_structure=[128, 128]), operand("float", 8, "group", group_size=128)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (compressed(*FP8), ("e4m3", "vector", "vector")),
        (compressed(operand("float", 8, "channel"), operand("float", 8, "tensor")), ("e4m3", "tensor", "vector")),
        (compressed(*BLOCKS), ("e4m3", "block_1x128", "block_128x128")),
        (compressed(operand("int", 8, "channel"), operand("int", 8, "token")), ("i8", "vector", "vector")),
        (compressed(FP4, FP4), ("nvfp4", "block_1x16", "block_1x16")),
        (compressed(*[operand("float", 4, "group", group_size=32)] * 2), ("mxfp4", "block_1x32", "block_1x32")),
        (compressed(*[operand("float", 8, "group", group_size=32)] * 2), ("mxfp8", "block_1x32", "block_1x32")),
        ({"quant_algo": "MXFP8"}, ("mxfp8", "block_1x32", "block_1x32")),
        ({"quant_algo": "FP8"}, ("e4m3", "tensor", "tensor")),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, ("nvfp4", "block_1x16", "block_1x16")),
        ({"quant_method": "fbgemm_fp8"}, ("e4m3", "vector", "vector")),
        ({"quant_method": "modelopt", "quant_algo": None, "kv_cache_quant_algo": "FP8"}, ("f16", None, None)),
    ],
)
def test_schemes(read, settings, expected):
    found = {p["name"]: (p["a"], p.get("scale_a"), p.get("scale_b"), p["d"]) for p in read(settings)["problems"]}
    assert found == dict.fromkeys(BODY, (*expected, "f16")) | {"lm_head": ("f16", None, None, "f16")}


@pytest.mark.parametrize(
    "settings",
    [
        compressed(operand("int", 2, "group", group_size=32), None),
        compressed(operand("int", 8, "channel"), operand("int", 8, "token", symmetric=False)),
        {"quant_method": "gptq", "bits": 3},
        {"quant_method": "gptq", "checkpoint_format": "marlin"},
        {"quant_method": "awq", "version": "gemv"},
        {"quant_method": "fp8", "fmt": "packed_fp8"},
        {"quant_algo": "W4A8_AWQ"},
        {"quant_method": "fp8", "weight_block_size": [64, 64]},
        {"bits": 4, "group_size": 64},
    ],
)
def test_other_schemes_are_unsupported(read, settings):
    report = read(settings)
    assert (counts(report, "f16"), report["unsupported"]) == ({"lm_head": 1}, 4)
    body = 12 * 256 * (384 + 256 + 3 * 640)
    assert report["unsupported_share"] == pytest.approx(body / (body + 256_000))


@pytest.mark.parametrize(
    ("ignore", "plain"),
    [
        (["re:.*self_attn.*"], {"qkv_proj": 12, "o_proj": 12}),
        ([r"re:model\.layers\.\d\.mlp\.(?!down)"], {"gate_up_proj": 10}),
        (["re:down_proj"], {}),
        (["model.layers.1.mlp.down_proj"], {"down_proj": 1}),
        (["model.layers.1.self_attn*"], {"qkv_proj": 1, "o_proj": 1}),
        (["model.layers.1*"], dict.fromkeys(BODY, 3)),
        (["re:.*v_proj$"], {"v_proj": 12}),
        (["k_proj"], {"k_proj": 12}),
    ],
)
def test_ignored_layers(read, ignore, plain):
    assert counts(read(compressed(*FP8, ignore)), "f16") == plain | {"lm_head": 1}


def test_a_group_may_name_its_targets_and_the_head(read):
    assert counts(read(compressed(*FP8, targets=["re:.*o_proj", "lm_head"])), "e4m3") == {"o_proj": 12, "lm_head": 1}


@pytest.mark.parametrize(
    ("model", "ignored"),
    [
        (MODEL | {"model_type": "mixtral"} | EXPERTS, "re:.*block_sparse_moe.experts.*w2"),
        (
            {"text_config": MODEL | {"model_type": "llama4_text"} | EXPERTS},
            "language_model.*.feed_forward.experts.*.down_proj",
        ),
        ({"text_config": MODEL | {"model_type": "qwen3_vl_moe_text"} | EXPERTS}, "re:model.language_model.*down"),
    ],
)
def test_layers_are_found_under_the_names_that_checkpoints_use(read, model, ignored):
    plain = counts(read(compressed(*FP8, [ignored]), model=model), "f16")
    assert plain == {"router": 12, "expert_down_proj": 24, "lm_head": 1}


def test_gemma_s_experts_are_no_part_of_its_mlp(read):
    model = MODEL | {"model_type": "gemma4_text", "enable_moe_block": True, "hidden_size_per_layer_input": 0}
    settings = {"quant_algo": "NVFP4", "ignore": ["*.mlp*", "*.self_attn*"]}
    report = read(settings, model=model | EXPERTS | {"moe_intermediate_size": 48})
    assert counts(report, "nvfp4") == {"expert_gate_up_proj": 24, "expert_down_proj": 24}


def test_modelopt_s_own_file_with_a_member_for_each_expert(read, tmp_path):
    paths = (f"model.layers.{layer}.mlp.experts.{expert}.down_proj" for layer in range(11) for expert in range(1000))
    layers = {path: {"quant_algo": "NVFP4"} for path in paths} | {"model.layers.0.self_attn": {"quant_algo": "FP8"}}
    file = tmp_path / "hf_quant_config.json"
    file.write_text(json.dumps({"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}}))
    report = read(None, model=MODEL | {"model_type": "mixtral"} | EXPERTS)
    assert counts(report, "nvfp4") == {"expert_down_proj": 22}
    assert counts(report, "e4m3") == {"qkv_proj": 1, "o_proj": 1}
    assert str(file) in report["notes"][0]
    file.write_text("{")
    assert "hf_quant_config.json: not valid JSON" in read(None, status=2)["error"]
    assert counts(read(None, "--dtype", "nvfp4"), "nvfp4") == dict.fromkeys(BODY, 12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (compressed(*FP8, ["re:(open"]), "no regular expression"),
        (compressed(*FP8, ["model.layers.2.mlp.experts.3"]), "experts of model.layers.2.mlp.experts are not all"),
        ({"quant_algo": "MIXED_PRECISION"}, "no quantized_layers"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(read, settings, message):
    assert message in read(settings, model=MODEL | {"model_type": "mixtral"} | EXPERTS, status=2)["error"]
