"""The problems of packed weights: from a model's quantisation settings, from lists and from recordings."""

import json

import pytest

import gemmtune

MODEL = {"model_type": "llama", "hidden_size": 256, "intermediate_size": 640, "num_attention_heads": 8}
MODEL |= {"num_key_value_heads": 2, "num_hidden_layers": 12, "vocab_size": 1000, "dtype": "bfloat16"}
MIXTRAL = MODEL | {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2}
BODY = "qkv_proj", "o_proj", "gate_up_proj", "down_proj"
PACKING = "b", "group_size", "group_scale_type", "zero_points", "act_order", "k_padding"
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}


@pytest.fixture
def read(tmp_path):
    def read(settings, model=MODEL, **flags):
        (tmp_path / "config.json").write_text(json.dumps(model | {"quantization_config": settings}))
        return gemmtune.workload(tmp_path, tokens=3, **flags)

    return read


def packing(problem):
    """As `describe` words it. A scale type that is the default is left out."""
    return " ".join(name if problem[name] is True else str(problem[name]) for name in PACKING if name in problem)


def packings(report):
    return {problem["name"]: packing(problem) for problem in report["problems"]}


def compressed(kind, bits, strategy, inputs=None, **more):
    weights = {"type": kind, "num_bits": bits, "strategy": strategy, **more}
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (GPTQ, "packed_int4 128 f16"),
        (GPTQ | {"sym": False, "group_size": 96, "checkpoint_format": "gptq_v2"}, "packed_int4 32 f16 zero_points"),
        (GPTQ | {"group_size": 1024, "desc_act": True}, "packed_int4 256 f16"),
        (GPTQ | {"bits": 8, "group_size": -1, "desc_act": True}, "packed_int8"),
        (GPTQ | {"group_size": -1, "sym": False}, "packed_int4 256 f16 zero_points"),
        ({"quant_method": "awq", "group_size": 64, "version": "GEMM"}, "packed_int4 64 f16 zero_points"),
        (compressed("int", 4, "group", group_size=32, actorder="weight"), "packed_int4 32"),
        (compressed("int", 4, "group", group_size=128, symmetric=False), "packed_int4 128 zero_points"),
        (compressed("int", 8, "channel"), "packed_int8"),
        (compressed("float", 8, "tensor"), "packed_fp8"),
        (compressed("float", 8, "block", block_structure=[128, 128]), "packed_fp8 128"),
        (compressed("float", 8, "group", group_size=32), "packed_fp8 32"),
        (compressed("float", 4, "group", group_size=32), "packed_fp4 32"),
        (compressed("float", 4, "tensor_group", group_size=16), "packed_fp4 16"),
        ({"quant_algo": "W4A16_NVFP4"}, "packed_fp4 16"),
    ],
)
def test_weight_only_schemes(read, settings, expected):
    report = read(settings)
    assert packings(report) == dict.fromkeys(BODY, expected) | {"lm_head": "bf16"}
    assert {problem["a"] for problem in report["problems"]} == {"bf16"}
    assert read(settings, weight_only=True) == report


@pytest.mark.parametrize(
    ("settings", "both", "alone"),
    [
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, "e4m3", "packed_fp8 128"),
        ({"quant_method": "fp8", "weight_block_size": [64, 64]}, None, "packed_fp8 64"),
        ({"quant_algo": "NVFP4"}, "nvfp4", "packed_fp4 16"),
        (compressed("int", 8, "channel", {"strategy": "token"}), "i8", "packed_int8"),
        (compressed("int", 4, "group", {"strategy": "token"}, group_size=128), None, "packed_int4 128"),
        ({"quant_algo": "W8A8_SQ_PER_CHANNEL"}, "i8", None),
    ],
)
def test_quantised_activations_are_kept_unless_the_flag_says_otherwise(read, settings, both, alone):
    assert packings(read(settings)).get("o_proj") == both
    assert packings(read(settings, weight_only=True)).get("o_proj") == alone
    if both is None:
        assert "--weight-only" in read(settings)["skipped"][0]["reason"]


def test_with_the_flag_dtype_is_that_of_the_activations(read, cli, tmp_path):
    settings = compressed("int", 4, "group", group_size=128)
    assert "--weight-only --dtype f16" in read(settings, MODEL | {"dtype": "float32"})["skipped"][0]["reason"]
    report = read(settings, weight_only=True, dtype="f16")
    assert packings(report) == dict.fromkeys(BODY, "packed_int4 128 bf16") | {"lm_head": "f16"}
    assert cli.json("workload", tmp_path, "--tokens", 3, "--weight-only", "--dtype", "f16") == report
    assert set(packings(read(settings, dtype="f16")).values()) == {"f16"}
    assert "--weight-only gives none" in read(None, weight_only=True)["notes"][0]
    assert "applies only to files" in cli("workload", "8x8x8", "--weight-only", status=2).stderr


def test_flags_for_packed_weights_spare_the_head(read):
    report = read(None, dtype="f16", b_dtype="packed_int4", group_size=64)
    assert packings(report) == dict.fromkeys(BODY, "packed_int4 64") | {"lm_head": "f16"}


def test_layers_under_act_order_are_not_fused(read):
    found = packings(read(GPTQ | {"desc_act": True}))
    assert found.pop("lm_head") == "bf16"
    assert found == dict.fromkeys(("q_proj", "k_proj", "gate_proj", "down_proj"), "packed_int4 128 f16 act_order")


def test_groups_that_are_no_multiple_of_16_are_padded_and_stay_fused(read):
    found = packings(read(GPTQ | {"group_size": 40}))
    # Each group of 40 but the last grows to 48. k is 256, and 640 for down_proj.
    assert found["qkv_proj"] == "packed_int4 16 f16 act_order 48"
    assert found["down_proj"] == "packed_int4 16 f16 act_order 120"
    assert packings(read(GPTQ | {"group_size": 1000}))["down_proj"] == "packed_int4 16 f16"


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"format": "marlin-24"}, 'format is "marlin-24"'),
        ({"transform_config": {"config_groups": {"v": {"apply": [{"location": "input"}]}}}}, "transform_config"),
    ],
)
def test_what_the_packer_refuses_is_unsupported(read, setting, reason):
    report = read(compressed("int", 4, "group", group_size=128) | setting)
    assert packings(report) == {"lm_head": "bf16"}
    assert reason in report["skipped"][0]["reason"]


def test_the_first_dynamic_pattern_that_fits_counts(read):
    dynamic = {r"+:.*\.1\..*down": {"bits": 8, "group_size": 32}, r"-:.*down_proj": {}, r".*": {"sym": False}}
    report = read(GPTQ | {"dynamic": dynamic}, dtype="f16", weight_only=True)
    found = [(each["name"], packing(each), each["count"]) for each in report["problems"]]
    assert found[2:] == [
        ("gate_up_proj", "packed_int4 128 zero_points", 12),
        ("down_proj", "f16", 11),
        ("down_proj", "packed_int8 32", 1),
        ("lm_head", "f16", 1),
    ]


def test_gptq_may_name_its_modules_and_take_the_head(read):
    found = packings(read(GPTQ | {"lm_head": True, "modules_in_block_to_quantize": [["self_attn.o_proj"]]}))
    assert {name for name, each in found.items() if each != "bf16"} == {"o_proj", "lm_head"}


def test_an_old_gptq_model_has_its_settings_in_a_file_of_their_own(read, tmp_path):
    (tmp_path / "quantize_config.json").write_text('{"bits": 8, "group_size": 32}')
    assert packings(read(None))["o_proj"] == "packed_int8 32 f16"
    assert packings(read(GPTQ))["o_proj"] == "packed_int4 128 f16"


def test_packed_experts_are_gathered_and_never_transposed(read):
    for settings, model, expected in (
        (GPTQ, MIXTRAL, ("packed_int4 128 f16", "swiglu")),
        ({"quant_method": "mxfp4"}, {"model_type": "gpt_oss"}, ("packed_fp4 32", "gpt_oss")),
    ):
        up, down = (each for each in read(settings, model, experts=True)["problems"] if "grouping" in each)
        assert (packing(up), up["gate"], up["gather"], up["layout"]) == (*expected, True, "nt")
        assert (packing(down), down["layout"]) == (expected[0], "nt")


def test_lists_and_recordings_keep_every_field(tmp_path):
    (rows := tmp_path / "list.csv").write_text(
        "m,n,k,b_dtype,group_size,group_scale_dtype,zero_points,act_order,k_padding\n"
        "8,64,512,packed_int4,64,f16,yes,yes,128\n8,64,512,packed_fp8,0,,no,no,0\n8,64,512,bf16,,,,,\n"
    )
    report = gemmtune.workload(rows)
    expected = ["packed_int4 64 f16 zero_points act_order 128", "packed_fp8", "bf16"]
    assert list(map(packing, report["problems"])) == expected
    (own := tmp_path / "own.json").write_text(json.dumps(report))
    assert gemmtune.workload(own)["problems"] == report["problems"]
    (recording := tmp_path / "calls.jsonl").write_text(
        "".join(json.dumps({"problem": each}) + "\n" for each in report["problems"])
    )
    widened = gemmtune.workload(recording, tokens=32)["problems"]
    assert widened == report["problems"] + [each | {"m": 32} for each in report["problems"]]


def test_only_b_may_be_packed_and_other_lists_keep_their_group_size(tmp_path):
    (rows := tmp_path / "list.csv").write_text("m,n,k,type,group_size\n8,64,512,bf16,8\n8,64,256,packed_int4,\n")
    report = gemmtune.workload(rows)
    assert ([packing(each) for each in report["problems"]], report["unsupported"]) == (["bf16"], 1)
    assert "ignored: group_size" in report["notes"][0]
