"""gemmtune.experts, and gemmtune_experts beneath it."""

import ctypes
import json
import sys

import numpy as np
import pytest

import gemmtune
from gemmtune._abi import ExpertsLayer, ExpertsOperands
from support import c_calls
from support.exact import assert_same
from support.foreign_arrays import DLPackArray, InterfaceArray, Memory, Spread, capture, new_stream, write
from support.routed import assert_close, layer, random_layer

emulated = pytest.mark.emulated


@emulated
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_types(dtype):
    arrays = random_layer(dtype=dtype)
    assert_close(gemmtune.experts(*arrays), layer(*arrays))


@pytest.mark.parametrize("sizes", [(1, 64, 48, 6, 3), (70, 32, 16, 40, 8), (5, 21, 7, 3, 1)], ids=str)
@pytest.mark.parametrize(
    "card",
    [pytest.param(card, marks=emulated(card, "--sms", 4, "--strict")) for card in ("h100-sxm", "a100-sxm-80", "b200")],
)
def test_sizes_on_each_family_of_card(card, sizes):
    assert gemmtune.probe()["id"] == card
    arrays = random_layer(*sizes)
    arrays[3][0, 0] = -1
    assert_close(gemmtune.experts(*arrays), layer(*arrays))


@emulated
def test_as_gpt_oss_stores_it():
    x, up, down, ids, weights = random_layer()
    up, down = (np.ascontiguousarray(each.swapaxes(1, 2)).swapaxes(1, 2) for each in (up, down))
    random = np.random.default_rng(1)
    options = {"gate": "gpt_oss", "gate_order": "interleaved"}
    options |= {
        "up_bias": (4 * random.normal(size=(6, 96))).astype(x.dtype),
        "down_bias": random.normal(size=(6, 64)).astype(x.dtype),
    }
    arrays = x, up, down, ids.astype("int64"), weights.astype(x.dtype)
    assert_close(gemmtune.experts(*arrays, **options), layer(*arrays, **options))


@emulated
def test_ids_that_name_no_expert_are_skipped_whatever_their_weights_and_tokens_hold():
    x, up, down, ids, weights = random_layer()
    ids = ids.astype("int64")
    ids[1], ids[2, 0], ids[3, 1], ids[4, 2] = -1, 6, 2**32, -(2**40)
    x[1] = weights[(ids < 0) | (ids > 5)] = np.nan
    assert_close(gemmtune.experts(x, up, down, ids, weights), layer(x, up, down, ids, weights))
    assert_same(gemmtune.experts(x, up, down, np.full_like(ids, -1), weights), np.zeros(x.shape))


@emulated
def test_a_token_may_pick_one_expert_twice_and_all_tokens_the_same_one():
    x, up, down, ids, weights = random_layer()
    ids[:] = 4
    assert_close(gemmtune.experts(x, up, down, ids, weights), layer(x, up, down, ids, weights))
    assert gemmtune.experts(x[:0], up, down, ids[:0], weights[:0]).shape == (0, 64)


@emulated
def test_a_tokens_bits_do_not_depend_on_the_other_tokens():
    x, up, down, ids, weights = random_layer()
    order = np.random.default_rng(2).permutation(len(x))
    assert_same(
        gemmtune.experts(x[order], up, down, ids[order], weights[order]),
        gemmtune.experts(x, up, down, ids, weights)[order],
    )


@emulated
@pytest.mark.parametrize("protocol", [InterfaceArray, DLPackArray])
def test_arrays_on_the_gpu_with_padded_rows(protocol):
    x, up, down, ids, weights = random_layer(dtype="float16")
    padded, out = (protocol(np.hstack([x, x]), lambda whole: whole[:, :64]) for _ in range(2))
    assert gemmtune.experts(padded, *map(protocol, (up, down, ids.astype("int64"), weights)), out=out) is out
    assert_close(out.read(), layer(x, up, down, ids, weights))
    assert_same(out.memory.read()[:, 64:], x)


@emulated
def test_tokens_and_experts_that_lie_past_two_to_the_32_bytes():
    x, up, down, ids, weights = random_layer(10, count=3, topk=2, dtype="float16")
    rows, ups, downs, out = Spread(x, 2**28), Spread(up, 2**30 + 2**20), Spread(down, 2**30 + 2**20), Spread(x, 2**28)
    gemmtune.experts(
        rows.array(), ups.array(), downs.array(), *map(gemmtune.to_device, (ids, weights)), out=out.array()
    )
    assert_close(out.read(), layer(x, up, down, ids, weights))


def c_layer(**changes):
    sizes = {"tokens": 9, "hidden": 64, "intermediate": 48, "experts": 6, "topk": 3, "type": c_calls.F16}
    return ExpertsLayer(**sizes | changes)


@emulated
def test_from_c_one_graph_is_replayed_with_other_ids(tmp_path):
    arrays = random_layer(dtype="float16")
    memories = dict(
        zip(("x", "up", "down", "topk_ids", "topk_weights", "y"), map(Memory, (*arrays, arrays[0])), strict=True)
    )
    with c_calls.Context(on_miss=c_calls.PREDICT, db=tmp_path) as context:
        size, stream = ctypes.c_int64(), new_stream()
        context.call("experts_scratch_bytes", ctypes.byref(c_layer()), ctypes.byref(size))
        memories["scratch"] = Memory(np.zeros(size.value, "uint8"))
        pointers = {name: memory.pointer for name, memory in memories.items()} | {"scratch_bytes": size.value}

        def call(**changes):
            operands = ExpertsOperands(**pointers | changes)
            context.call(
                "experts",
                context.handle,
                ctypes.byref(c_layer()),
                ctypes.byref(operands),
                ctypes.c_void_p(stream),
                None,
            )

        for changes, message in [
            ({"scratch_bytes": size.value - 1}, f"scratch_bytes is {size.value - 1}, but the layer needs {size.value}"),
            ({"topk_ids": None}, "topk_ids is NULL"),
            ({"scratch": pointers["scratch"] + 16}, "must be a multiple of 256"),
            ({"y": pointers["x"]}, "y overlaps x"),
        ]:
            with pytest.raises(c_calls.Refused, match=message):
                call(**changes)
        with capture(stream) as replay:
            call()
        for seed in range(3):
            write(pointers["topk_ids"], ids := random_layer(seed=seed)[3] - seed)
            replay()
            assert_close(memories["y"].read(), layer(*arrays[:3], ids, arrays[4]))


@emulated
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tokens": -1}, "tokens is -1"),
        ({"tokens": 2**30}, "tokens is 1073741824, but must be from 0 to"),
        ({"experts": 0}, "experts is 0"),
        ({"topk": 0}, "topk is 0"),
        ({"ldx": 63}, "ldx is 63"),
        ({"stride_up": -1}, "stride_up is -1"),
        ({"id_bytes": 2}, "id_bytes is 2"),
        ({"gate": 9}, "gate is 9"),
        ({"type": c_calls.E4M3}, "not_supported: type is e4m3"),
        ({"type_topk_weights": c_calls.BF16}, "not_supported: topk_weights are bf16"),
    ],
)
def test_refusals_in_c(changes, message):
    with pytest.raises(c_calls.Refused, match=message):
        c_calls.Context().call(
            "experts_scratch_bytes", ctypes.byref(c_layer(**changes)), ctypes.byref(ctypes.c_int64())
        )


@emulated
def test_refusals():
    arguments = dict(zip(("x", "up", "down", "topk_ids", "topk_weights"), random_layer(), strict=True))
    for name, value, message in [
        ("x", arguments["x"][0], r"x has shape \(64,\), but must be \(T, H\)"),
        ("up", arguments["up"].swapaxes(1, 2), r"must be \(E, 2I, H\), which is \(6, 96, 64\)"),
        ("down", arguments["down"].astype("float16"), "down has dtype float16, but must have that of x"),
        ("topk_ids", arguments["topk_weights"], "must be int32 or int64"),
        ("topk_weights", arguments["topk_weights"][:, :2], r"must be \(T, topk\)"),
        ("topk_weights", None, "topk_weights is None"),
        ("gate", None, "gate is 'None', but must be one of swiglu"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            gemmtune.experts(**arguments | {name: value})


SERVE = """if True:
    import json, sys, gemmtune
    from support.routed import assert_close, layer, random_layer
    for tokens in map(int, sys.argv[1:]):
        arrays = random_layer(tokens)
        assert_close(gemmtune.experts(*arrays), layer(*arrays))
    print(json.dumps(gemmtune.stats()))
"""


def test_prepared_from_a_config_with_no_gpu_and_served_with_no_compiler(cli, root, db, tmp_path):
    config = {"model_type": "mixtral", "hidden_size": 64, "intermediate_size": 48, "num_local_experts": 12}
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"num_experts_per_tok": 3, "num_attention_heads": 2, "num_key_value_heads": 1})
    )
    rows = cli.json("workload", tmp_path / "config.json", "--tokens", 9, "--ep", 2)["problems"]
    (tmp_path / "experts.json").write_text(json.dumps({"problems": [row for row in rows if "grouping" in row]}))
    cli("tune", tmp_path / "experts.json", "--device", "h100-sxm", "--effort", "quick", "--db", db)

    def serve(on_miss, *tokens):
        environment = {
            "GEMMTUNE_DB": db,
            "GEMMTUNE_NVRTC": "none",
            "GEMMTUNE_ON_MISS": on_miss,
            "PYTHONPATH": root / "tests",
        }
        return json.loads(cli.on("h100-sxm").run(sys.executable, "-c", SERVE, *tokens, env=environment).stdout)

    stats = serve("require", 9, 7)
    assert (stats["launches"], stats["misses"], stats["compiled"], stats["unverified"]) == (4, 0, 0, 0)
    assert serve("fallback", 60)["fallbacks"] == 2


def test_a_miss_is_tuned_on_the_draws(cli, root, db):
    environment = {"GEMMTUNE_DB": db, "GEMMTUNE_EFFORT": "quick", "PYTHONPATH": root / "tests"}
    stats = json.loads(
        cli.on("h100-sxm", "--sms", 4, "--strict").run(sys.executable, "-c", SERVE, 9, env=environment).stdout
    )
    assert (stats["misses"], stats["rejected"]) == (2, 0)
    assert stats["timed"] > 2
