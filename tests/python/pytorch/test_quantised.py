"""The quantised layers, and transformers' models filled from checkpoints in each format."""

import copy
import functools
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import gemmtune
from gemmtune.torch import QuantizedExperts, QuantizedLinear, load_quantized, prepare, report
from support import checkpoints
from support.tensors_on_emulator import posing_as_cuda

pytestmark = pytest.mark.filterwarnings("error:gemmtune", "error:the model has no place")

WIDTH = 64
SIZES = {"vocab_size": WIDTH, "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 32, "dtype": "bfloat16"}
SIZES |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": WIDTH}
PROMPT = torch.arange(1, 5)[None]
GPTQ = functools.partial(checkpoints.gptq, group=32)
FORMATS = {
    "gptq": GPTQ,
    "gptq with act-order": functools.partial(GPTQ, sym=False, desc_act=True),
    "gptq by channel": functools.partial(checkpoints.gptq, bits=8, group=-1),
    "gptq by channel with zero points": functools.partial(checkpoints.gptq, group=-1, sym=False),
    "awq": functools.partial(checkpoints.awq, group=32),
    "compressed int4": functools.partial(checkpoints.compressed_int, group=32, symmetric=False),
    "compressed fp8 blocks": functools.partial(checkpoints.fp8, cover=(32, 32), writer="compressed"),
    "compressed nvfp4": functools.partial(checkpoints.nvfp4, writer="compressed"),
    "mxfp4": checkpoints.mx,
    "mxfp8": functools.partial(checkpoints.mx, bits=8),
    "fp8 blocks": functools.partial(checkpoints.fp8, cover=(128, 128)),
    "modelopt fp8": functools.partial(checkpoints.fp8, writer="modelopt"),
    "modelopt nvfp4": checkpoints.nvfp4,
    "modelopt int4": functools.partial(checkpoints.modelopt_int4, group=32),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def as_tensor(array):
    dtype = getattr(torch, array.dtype.name)
    return torch.from_numpy(array.reshape(-1).view(np.uint8).copy()).view(dtype).reshape(array.shape)


def linear(write=GPTQ, **keywords):
    """A layer, and its weights in float64."""
    layer = write(WIDTH, WIDTH)
    packed = gemmtune.pack_weights(layer.tensors, layer.config)
    return QuantizedLinear(packed, **keywords), torch.from_numpy(layer.weights)


def integers(*shape):
    return torch.randint(-2, 3, shape).bfloat16()


def launches(function, *arguments):
    before = gemmtune.stats()["launches"]
    return function(*arguments), gemmtune.stats()["launches"] - before


def assert_close(result, expected):
    assert (result.double() - expected).norm() < 0.02 * expected.norm()


def test_a_layer_is_exact_on_any_input_shape():
    layer, weights = linear(bias=integers(WIDTH))
    for x in (integers(2, 2, WIDTH), integers(WIDTH, 4).T, integers(WIDTH), integers(0, 3, WIDTH)):
        result, count = launches(layer, x)
        assert torch.equal(result, nn.functional.linear(x.double(), weights, layer.bias.double()).bfloat16())
        assert count == bool(x.numel())
    with pytest.raises(ValueError, match=r"shape \(4, 8\), but the layer takes 64 features"):
        layer(integers(4, 8))
    with FlopCounterMode(display=False) as counter:
        layer(integers(4, WIDTH))
    assert counter.get_total_flops() == 2 * 4 * WIDTH * WIDTH


def test_weights_on_a_gpu_are_used_in_place_and_never_read_back(monkeypatch):
    (layer, weights), x = linear(), integers(4, WIDTH).half()
    with posing_as_cuda() as cuda:
        layer.packed_weight = cuda.tensor(layer.packed_weight)
        monkeypatch.setattr(gemmtune._weights, "_on_host", None)
        result = cuda.memory(layer(cuda.tensor(x))).read()
    assert np.array_equal(result, (x.double() @ weights.T).half().numpy())


def test_float32_needs_autocast_and_derivatives_are_refused():
    (layer, _), x = linear(bias=torch.ones(WIDTH)), integers(4, WIDTH)
    with pytest.raises(TypeError, match="need float16 or bfloat16"):
        layer(x.float())
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(layer(x.float()), layer(x))
    assert not layer(x).requires_grad
    with pytest.raises(RuntimeError, match=r"no derivatives .* quantised weights"):
        layer(x.requires_grad_()).sum().backward()


def test_a_layer_survives_conversion_copying_and_its_state_dict():
    (layer, weights), (other, _), x = linear(bias=integers(WIDTH)), linear(bias=integers(WIDTH)), integers(4, WIDTH)
    expected = layer(x)
    assert (layer.half().dtype, layer.packed_weight.dtype) == (torch.float16, torch.uint8)
    assert list(layer.bfloat16().state_dict()) == ["bias", "packed_weight"]
    torch.save(copy.deepcopy(layer), saved := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(saved.getvalue()), weights_only=False)(x), expected)
    other.to("meta").to_empty(device="cpu").load_state_dict(layer.state_dict())
    assert torch.equal(other(x), expected)
    # These bytes are as many, but their scales are bf16.
    source, weights = linear(functools.partial(checkpoints.compressed_int, group=32), bias=torch.zeros(WIDTH))
    other.load_state_dict(source.state_dict())
    assert torch.equal(other.weights.unpack(torch.float64), weights)
    assert torch.equal(other(x), (x.double() @ weights.T).bfloat16())


def test_wrong_arguments_are_named():
    packed = linear()[0].weights
    stacked = gemmtune.pack_experts([GPTQ(WIDTH, WIDTH).tensors] * 2, GPTQ(8, 32).config)
    for make, message in (
        (lambda: QuantizedLinear(packed.T), "not transposed"),
        (lambda: QuantizedLinear(stacked), r"must be \(n, k\)"),
        (lambda: QuantizedLinear(packed, torch.ones(3)), "bias has shape"),
        (lambda: QuantizedExperts(stacked, stacked, topk=1), r"up has shape .* \(E, 2I, H\)"),
        (lambda: QuantizedExperts((stacked, stacked), stacked, topk=1, gate="relu"), "gate is 'relu'"),
    ):
        with pytest.raises(ValueError, match=message):
            make()


def built(config):
    return transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")


def write_checkpoint(folder, write, family="llama", edit=lambda tensors: None, **changes):
    """Returns a plain model in float64 with the weights that the checkpoint means."""
    config = transformers.AutoConfig.for_model(family, **SIZES | changes)
    plain = built(config)
    # transformers writes its experts one by one, under the names that each family's checkpoints have.
    plain.save_pretrained(folder)
    stored, meant = {}, safetensors.torch.load_file(folder / "model.safetensors")
    for name, tensor in meant.items():
        prefix, _, leaf = name.rpartition(".")
        if tensor.ndim == 3:
            layer = checkpoints.gpt_oss(len(tensor), tensor.shape[2], tensor.shape[1], f"{leaf}_")
            meant[name] = torch.from_numpy(layer.weights).mT.contiguous()
        elif write and ".layers." in name and tensor.shape == (WIDTH, WIDTH):
            layer = write(WIDTH, WIDTH)
            meant[name] = torch.from_numpy(layer.weights).contiguous()
        else:
            # Small inputs keep attention's softmax and the router's choice away from the roundings.
            meant[name] = stored[name] = torch.randn_like(tensor) / (16 if "layernorm" in name else 2)
            continue
        stored |= {f"{prefix}.{each}": as_tensor(array) for each, array in layer.tensors.items()}
    safetensors.torch.save_file({name: each.double() for name, each in meant.items()}, folder / "model.safetensors")
    plain = type(plain).from_pretrained(folder, dtype=torch.float64, experts_implementation="eager")
    edit(stored)
    safetensors.torch.save_file(stored, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config.to_dict() | {"quantization_config": layer.config}))
    return plain


def loaded(folder):
    with torch.device("meta"):
        model = built(transformers.AutoConfig.from_pretrained(folder))
    return load_quantized(model, folder).eval()


def assert_holds(model, plain):
    for name, module in model.named_modules():
        if isinstance(module, QuantizedLinear):
            assert torch.equal(module.weights.unpack(torch.float64), plain.get_submodule(name).weight)
    state = plain.state_dict() | dict(plain.named_buffers())
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        assert not tensor.is_meta
        if name in state:
            assert torch.equal(tensor, state[name].to(tensor.dtype)), name


def keys(problems):
    return {json.dumps(each | {"count": 0, "name": ""}, sort_keys=True) for each in problems}


def problems_of(model, monkeypatch):
    """What `prepare` would tune."""
    monkeypatch.setattr(gemmtune.torch, "tune", lambda path, **_: gemmtune.workload(path))
    return keys(each for each in prepare(model, tokens=4)["problems"] if each["b"] != "bf16")


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_fills_a_model_whose_problems_its_config_foretells(tmp_path, monkeypatch, name):
    plain = write_checkpoint(tmp_path, FORMATS[name])
    model = loaded(tmp_path)
    assert_holds(model, plain)
    assert [(each.kind, each.weights) for each in report(model).rerouted] == [("QuantizedLinear", WIDTH * WIDTH)] * 7
    foretold = gemmtune.workload(tmp_path, tokens=4, unfused=True, weight_only=True)["problems"]
    assert keys(each for each in foretold if each["b"] != "bf16") == problems_of(model, monkeypatch)


@pytest.mark.parametrize(
    ("family", "write", "changes", "count"),
    [
        ("mixtral", GPTQ, {}, 4 + 2),
        ("qwen3_moe", GPTQ, {"hidden_act": "relu"}, 4 + 2),
        ("mixtral", FORMATS["gptq with act-order"], {}, 4 + 3),
        ("gpt_oss", None, {}, 2),
    ],
    ids=["fused", "with a gate of its own", "with two orders of k", "gpt-oss"],
)
@torch.no_grad()
def test_experts_agree_with_the_plain_layer(tmp_path, monkeypatch, family, write, changes, count):
    plain = write_checkpoint(tmp_path, write, family, **EXPERTS | changes)
    model = loaded(tmp_path)
    assert_holds(model, plain)
    ours, theirs = (each.model.layers[0].mlp.experts for each in (model, plain))
    x, ids, weights = torch.randn(4, WIDTH).bfloat16() / 4, torch.rand(4, 4).topk(2).indices, torch.rand(4, 2)
    result = ours(x, ids, weights)
    assert_close(result, theirs(x.double(), ids, weights.double()))
    torch.save(ours, saved := io.BytesIO())
    again = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    torch.compiler.reset()
    assert torch.equal(torch.compile(again, fullgraph=True, backend="aot_eager")(x, ids, weights), result)

    gemmtune.configure(record=tmp_path / "calls.jsonl")
    assert launches(model, PROMPT)[1] == count
    gemmtune.configure()
    ran = keys(gemmtune.workload(tmp_path / "calls.jsonl")["problems"])
    assert ran == problems_of(model, monkeypatch)
    foretold = gemmtune.workload(tmp_path, tokens=4, unfused=True, experts=True)["problems"]
    assert (ran == keys(each for each in foretold if each["b"] != "bf16")) == ours._is_fused()


@torch.no_grad()
def test_a_config_is_prepared_with_no_gpu_and_its_model_served_and_compiled_with_no_nvrtc(tmp_path):
    plain, db = write_checkpoint(tmp_path, GPTQ, tie_word_embeddings=True), tmp_path / "db"
    db.mkdir()
    (db / "kernels").symlink_to(Path(os.environ["GEMMTUNE_DB"], "kernels").resolve())
    prepared = gemmtune.tune(tmp_path, tokens="3..4", unfused=True, device="h100-sxm", effort="quick", db=db)
    assert {each["origin"] for each in prepared["results"]} == {"predicted"}
    model = gemmtune.torch.patch(loaded(tmp_path))
    assert (report(model).share, model.lm_head.weight is model.model.embed_tokens.weight) == (1, True)
    gemmtune.configure(db=db, on_miss="require", nvrtc="none")
    try:
        before, result = gemmtune.stats(), model(PROMPT)
        assert [gemmtune.stats()[each] - before[each] for each in ("launches", "compiled", "misses")] == [8, 0, 0]
        assert_close(result.logits, plain(PROMPT).logits)
        mlp = model.model.layers[0].mlp
        compiled = torch.compile(mlp, fullgraph=True, dynamic=True, backend="aot_eager")
        for x in (integers(3, WIDTH), integers(4, WIDTH)):
            assert torch.equal(compiled(x), mlp(x))
        with pytest.raises(gemmtune.Error, match="packed_int4"):
            mlp(integers(500, WIDTH))
        gemmtune.configure(db=tmp_path / "empty", on_miss="fallback", nvrtc="none")
        result, count = launches(model, PROMPT)
        assert count == 0
        assert_close(result.logits, plain(PROMPT).logits)
    finally:
        gemmtune.configure()


def test_shards_and_the_older_files_of_settings(tmp_path):
    def add_what_other_engines_use(tensors):
        tensors["model.layers.0.mlp.up_proj.bias"] = torch.zeros(WIDTH)
        tensors["model.layers.0.self_attn.k_scale"] = torch.ones(())

    for write, file in ((GPTQ, "quantize_config.json"), (checkpoints.nvfp4, "hf_quant_config.json")):
        (folder := tmp_path / file).mkdir()
        plain = write_checkpoint(folder, write, edit=add_what_other_engines_use)
        config = json.loads((folder / "config.json").read_text())
        settings = config.pop("quantization_config")
        del settings["quant_method"]
        (folder / "config.json").write_text(json.dumps(config))
        # With a byte-order mark, as some editors save it.
        (folder / file).write_text(json.dumps(settings if write is GPTQ else {"quantization": settings}), "utf-8-sig")
        tensors = safetensors.torch.load_file(folder / "model.safetensors")
        shards = {name: f"{index % 3}.safetensors" for index, name in enumerate(tensors)}
        for shard in set(shards.values()):
            safetensors.torch.save_file(
                {name: tensors[name] for name in shards if shards[name] == shard}, folder / shard
            )
        (folder / "model.safetensors").unlink()
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        model = load_quantized(built(transformers.AutoConfig.from_pretrained(folder)), folder)
        assert_holds(model, plain)
        assert model.model.layers[0].mlp.up_proj.bias is None


def test_modelopt_s_scale_of_the_input_is_applied(tmp_path):
    scale = integers(WIDTH)
    added = {"model.layers.0.mlp.up_proj.pre_quant_scale": scale}
    plain = write_checkpoint(tmp_path, GPTQ, edit=lambda tensors: tensors.update(added))
    ours, theirs = (each.model.layers[0].mlp.up_proj for each in (loaded(tmp_path), plain))
    x = integers(4, WIDTH)
    assert torch.equal(ours(x), theirs((x * scale).double()).bfloat16())


def test_plain_experts_are_stacked_and_a_quantised_router_is_decoded(tmp_path):
    def only_attention(tensors):
        for name in [name for name in tensors if name.endswith("qweight") and "experts" in name]:
            prefix = name.removesuffix("qweight")
            own = {leaf: tensors.pop(prefix + leaf) for leaf in ("qweight", "qzeros", "scales", "g_idx")}
            tensors[prefix + "weight"] = gemmtune.pack_weights(own, GPTQ(8, 32).config).unpack(torch.bfloat16)

    plain = write_checkpoint(tmp_path, GPTQ, "mixtral", only_attention, **EXPERTS | {"num_local_experts": WIDTH})
    with pytest.warns(UserWarning, match="decodes the weights of 1 modules .* model.layers.0.mlp.gate"):
        model = loaded(tmp_path)
    assert type(model.model.layers[0].mlp.experts).__name__ == "MixtralExperts"
    assert_holds(model, plain)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model.norm.weight", None, "lacks 1 of the model's tensors, such as model.norm.weight"),
        ("model.norm.weight", torch.ones(3), r"model.norm.weight has shape \(3,\) in the checkpoint"),
        ("lm_head.weight", torch.ones(WIDTH, WIDTH, dtype=torch.int8), "lm_head.weight has dtype torch.int8"),
        ("model.layers.0.mlp.up_proj.scales", None, "up_proj.*scales"),
        ("model.layers.0.mlp.up_proj.qweight", None, "such as model.layers.0.mlp.up_proj.weight"),
    ],
)
def test_a_faulty_checkpoint_is_named(tmp_path, name, value, message):
    write_checkpoint(tmp_path, GPTQ, edit=lambda each: each.pop(name) if value is None else each.update({name: value}))
    with pytest.raises(ValueError, match=message):
        loaded(tmp_path)


def test_a_folder_must_be_a_quantised_checkpoint(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a folder"):
        load_quantized(nn.Linear(1, 1), tmp_path / "none")
    with pytest.raises(ValueError, match="is not a quantised checkpoint"):
        load_quantized(nn.Linear(1, 1), tmp_path)
    (tmp_path / "quantize_config.json").write_text('{"bits": 4}')
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(ValueError, match=r"model\.safetensors cannot be read"):
        load_quantized(nn.Linear(1, 1), tmp_path)
