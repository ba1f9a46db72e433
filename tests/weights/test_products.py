"""PackedWeights in matmul, plans, explain, grouped_matmul and experts."""

import numpy as np
import pytest

import gemmtune
from support import checkpoints as write
from support import routed
from support.exact import assert_same, integers, wide
from support.foreign_arrays import DLPackArray, InterfaceArray, capture, new_stream

emulated = pytest.mark.emulated


def pack(layer):
    return gemmtune.pack_weights(layer.tensors, layer.config)


def awq_case():
    layer = write.awq(24, 256)
    return layer, pack(layer), integers(2, 256, dtype="float16")


@emulated
def test_leading_axes_a_bias_an_activation_and_a_gate():
    layer, w, x = awq_case()
    stack, bias = integers(2, 3, 256, dtype="float16"), integers(24, dtype="float16")
    out = np.empty((2, 3, 24), "float16")
    assert gemmtune.matmul(stack, w.T, bias=bias, activation="relu", out=out) is out
    assert_same(out, np.maximum(wide(stack) @ layer.weights.T + bias, 0))
    assert_same(gemmtune.matmul(x[0], w.T), layer.weights @ wide(x[0]))
    routed.assert_close(gemmtune.matmul(x, w.T, gate="swiglu"), routed.gated(wide(x) @ layer.weights.T, "swiglu"))
    assert gemmtune.matmul(x[:0], w.T).shape == (0, 24)


@emulated
@pytest.mark.parametrize("m", [2, 24])
def test_bf16_scales_may_be_of_any_size(m):
    layer = write.compressed_int(24, 256, scales=2.0 ** np.arange(-90, 102, 8)[:, None] * [1, 2])
    x = integers(m, 256, dtype=write.BF16)
    assert_same(gemmtune.matmul(x, pack(layer).T, out=np.empty((m, 24), "float32")), wide(x) @ layer.weights.T)


@emulated
def test_tensors_and_data_may_be_on_the_device():
    layer, w, x = awq_case()
    qweight, qzeros, scales = layer.tensors.values()
    tensors = {"qweight": gemmtune.to_device(np.asfortranarray(qweight)), "qzeros": DLPackArray(qzeros)}
    tensors["scales"] = InterfaceArray(scales[::-1].copy(), lambda whole: whole[::-1])
    np.testing.assert_array_equal(gemmtune.pack_weights(tensors, layer.config).data, w.data)
    for data in (gemmtune.to_device(w.data), DLPackArray(w.data)):
        moved = gemmtune.PackedWeights(data)
        assert moved.data is data
        np.testing.assert_array_equal(moved.unpack(), layer.weights)
        assert_same(gemmtune.matmul(x, moved.T), wide(x) @ layer.weights.T)
        assert_same(gemmtune.matmul(gemmtune.to_device(x), moved.T).to_numpy(), wide(x) @ layer.weights.T)


@emulated
def test_host_data_is_uploaded_once_and_then_serves_a_graph():
    layer, w, x = awq_case()
    stream = new_stream()
    a, out = InterfaceArray(x, stream=stream), InterfaceArray(np.zeros((2, 24), "float16"), stream=stream)
    with capture(stream), pytest.raises(gemmtune.Error, match="cannot copy packed weights from the host"):
        gemmtune.matmul(a, w.T, out=out)
    gemmtune.matmul(x, w.T)
    w.data[256:] = 0
    with capture(stream) as replay:
        gemmtune.matmul(a, w.T, out=out)
    replay()
    assert_same(out.read(), wide(x) @ layer.weights.T)


@emulated
def test_a_plan_takes_other_weights_of_the_same_description():
    layer, w, x = awq_case()
    other, out = write.awq(24, 256), gemmtune.to_device(np.zeros((2, 24), "float16"))
    step = gemmtune.plan(gemmtune.to_device(x), w.T, out=out)
    assert_same(step().to_numpy(), wide(x) @ layer.weights.T)
    assert_same(step(b=pack(other).T).to_numpy(), wide(x) @ other.weights.T)
    assert_same(gemmtune.plan(x, w.T)(), wide(x) @ layer.weights.T)
    for wrong in (pack(write.gptq(24, 256)).T, gemmtune.to_device(w.data)):
        with pytest.raises(ValueError, match="but the plan was made for"):
            step(b=wrong)
    for explained in (gemmtune.explain(x, w.T), gemmtune.explain(2, w.T, dtype="f16")):
        assert (explained["problem"], explained["variant"]) == (step.record["problem"], step.record["variant"])


@emulated
def test_grouped_experts_each_with_its_own_order():
    layer = write.stacked([write.gptq(24, 128, group=32, desc_act=True) for _ in range(3)])
    x, bias, offsets = integers(9, 128, dtype="float16"), integers(3, 24, dtype="float16"), [4, 4, 8]
    result = gemmtune.grouped_matmul(x, pack(layer).T, offsets, bias=bias)
    assert_same(result, routed.by_rows(x, layer.weights.swapaxes(1, 2), offsets, bias))


@emulated("a100-sxm-80", "--sms", 4)
def test_a_layer_of_gpt_oss():
    x, _, _, ids, weights = routed.random_layer(intermediate=96)
    up, down = write.gpt_oss(6, 192, 64), write.gpt_oss(6, 64, 96, "down_proj_")
    options = {"gate": "gpt_oss", "gate_order": "interleaved"}
    options |= {"up_bias": integers(6, 192, dtype="bfloat16"), "down_bias": integers(6, 64, dtype="bfloat16")}
    result = gemmtune.experts(x, pack(up), pack(down), ids, weights, **options)
    routed.assert_close(result, routed.layer(x, up.weights, down.weights, ids, weights, **options))


@emulated
def test_calls_name_what_they_refuse():
    _, w, x = awq_case()
    experts = pack(write.gpt_oss(2, 64, 256))
    routing = np.zeros((2, 1), "int32"), np.ones((2, 1), "float32")
    for call, error, message in [
        (lambda: gemmtune.matmul(x, w), ValueError, r"must be passed transposed, as in matmul\(x, w.T\)"),
        (lambda: gemmtune.explain(x, w), ValueError, "must be passed transposed"),
        (lambda: gemmtune.matmul(w, x.T), TypeError, "a is PackedWeights, but only b may be"),
        (lambda: gemmtune.matmul(x[:, :128], w.T), ValueError, "a's 128 columns must equal b's 256 rows"),
        (lambda: gemmtune.matmul(x.astype("float32"), w.T), TypeError, "need float16 or bfloat16"),
        (lambda: gemmtune.matmul(x, w.T, scale_b=2.0), ValueError, "carry their own scales"),
        (lambda: gemmtune.matmul(x, w.T, out=np.empty((24, 2), "float16").T), ValueError, "must be row-major"),
        (lambda: gemmtune.matmul(x, experts.T), ValueError, "only grouped_matmul takes those"),
        (lambda: gemmtune.grouped_matmul(x, w.T, [2]), ValueError, "only matmul takes those"),
        (lambda: gemmtune.grouped_matmul(x, experts.T, [2]), ValueError, "one number for each group"),
        (lambda: gemmtune.experts(x, experts.T, experts, *routing), ValueError, "up is transposed"),
        (lambda: gemmtune.experts(x, experts, experts, *routing), ValueError, r"down has shape \(2, 64, 256\)"),
        (lambda: gemmtune.tune(2, w.T, group_size=32), TypeError, "group_size is given"),
        (lambda: w.unpack("int8"), TypeError, "dtype is int8"),
    ]:
        with pytest.raises(error, match=message):
            call()
