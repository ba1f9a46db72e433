"""gemmtune.torch on CPU tensors. Run under `gemmtune emulate`, or on a machine with a GPU."""

import copy
import io

import pytest
import torch
from torch import nn

import gemmtune
import gemmtune.torch
from gemmtune.torch import linear, matmul, patch, unpatch


def random(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


def launches():
    return gemmtune.stats()["launches"]


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.Sequential(nn.GELU(), nn.Linear(32, 8, bias=False)))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((2, 4), (4, 2)), ((2, 2, 4), (4, 2)), ((2, 1, 2, 4), (2, 4, 2)), ((4,), (4, 2)), ((2, 4), (4,)), ((4,), (4,))],
)
def test_matmul_and_its_gradients(a_shape, b_shape):
    a, b = random(*a_shape), random(*b_shape)
    torch.testing.assert_close(matmul(a, b), a @ b)
    assert torch.autograd.gradcheck(matmul, (a, b))


def test_first_and_second_gradients_of_linear():
    arguments = random(2, 2, 4), random(2, 4), random(2)
    torch.testing.assert_close(linear(*arguments), nn.functional.linear(*arguments))
    assert torch.autograd.gradcheck(linear, arguments)
    assert torch.autograd.gradgradcheck(linear, arguments)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "bias_shapes"),
    [
        ((2, 2, 4), (4, 6), [(), (1,), (1, 6), (2, 1), (2, 6), (2, 1, 1), (2, 1, 6), (2, 2, 6), (3, 1, 1, 6)]),
        ((2, 4), (4,), [(), (2,), (3, 2)]),
        ((4,), (2, 4, 6), [(6,), (2, 1), (2, 6)]),
        ((4,), (4,), [(), (3,)]),
    ],
)
def test_every_bias_that_broadcasts(a_shape, b_shape, bias_shapes):
    a, b = random(*a_shape), random(*b_shape)
    for bias in (random(*shape) for shape in bias_shapes):
        result, expected = matmul(a, b, bias), a @ b + bias
        torch.testing.assert_close(result, expected)
        torch.testing.assert_close(*(torch.autograd.grad(each.sin().sum(), bias) for each in (result, expected)))
        torch.testing.assert_close(matmul(a, b, bias.expand(expected.shape)), expected)


def test_linear_takes_the_biases_that_pytorchs_does():
    x, weight = random(2, 4), random(6, 4)
    for bias in random(), random(2, 1), random(2, 6), random(6, 2).T, random(12)[::2]:
        torch.testing.assert_close(linear(x, weight, bias), nn.functional.linear(x, weight, bias))


def test_a_column_is_a_bias_for_each_row_of_a_product_with_a_vector():
    a, v, bias = random(2, 4), random(4), random(2, 1)
    torch.testing.assert_close(matmul(a, v, bias), a @ v + bias[:, 0])


def test_opcheck():
    for arguments in [(random(2, 2, 4), random(2, 4).mT, random(2)), (random(2, 2, 4).detach(), random(2, 4, 2))]:
        outcomes = torch.library.opcheck(torch.ops.gemmtune.matmul.default, arguments)
        assert set(outcomes.values()) == {"SUCCESS"}


def test_a_patched_model_runs_both_passes_through_gemmtune():
    original, x = small_model(), random(3, 4, 16, dtype=torch.float32)
    model = copy.deepcopy(original)
    assert patch(model) is model
    start = launches()
    y = model(x)
    assert launches() - start == 2
    gradients = torch.autograd.grad(y.sum(), [x, *model.parameters()])
    assert launches() - start == 6
    torch.testing.assert_close(y, original(x))
    torch.testing.assert_close(gradients, torch.autograd.grad(original(x).sum(), [x, *original.parameters()]))
    assert all(gradient.is_contiguous() for gradient in gradients)

    assert list(model.state_dict()) == list(original.state_dict())
    torch.save(model, saved := io.BytesIO())
    assert repr(torch.load(io.BytesIO(saved.getvalue()), weights_only=False)) == repr(model)
    assert torch.equal(unpatch(model)(x), original(x))
    assert launches() - start == 6


def test_compile_keeps_the_operator_in_one_graph():
    original = small_model()
    model = torch.compile(patch(copy.deepcopy(original)), backend="aot_eager", fullgraph=True, dynamic=True)
    for tokens in (12, 20):
        x, start = random(tokens, 16, dtype=torch.float32), launches()
        y = model(x)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(original(x).sum(), x))
        assert launches() - start == 6


def test_autocast():
    layer, x = small_model()[0], random(8, 16, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        expected, y = layer(x), patch(layer)(x)
    assert y.dtype is torch.bfloat16
    torch.testing.assert_close(y, expected)


@pytest.mark.parametrize("shape", [(3, 16), (3, 8, 16), (3, 2, 8, 16)])
def test_autocast_under_vmap(shape):
    x = random(*shape, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(torch.vmap(patch(small_model()[0]))(x), torch.vmap(small_model()[0])(x))


def test_autocast_reaches_an_exported_graph_and_a_backward_pass():
    def results(layer):
        exported, y = torch.export.export(layer, (x,)).module(), layer(x)
        with torch.autocast("cpu", torch.bfloat16):
            return exported(x), torch.autograd.grad(y.sum(), layer.weight)

    x = random(8, 16, dtype=torch.float32)
    torch.testing.assert_close(results(patch(small_model()[0])), results(small_model()[0]))


def test_an_empty_batch_has_zero_gradients():
    weight = random(2, 4)
    linear(random(0, 4), weight).sum().backward()
    assert not weight.grad.any()


def test_what_the_operator_cannot_take_stays_with_pytorch():
    class Special(nn.Linear):
        pass

    start = launches()
    patch(Special(4, 4))(torch.ones(4))
    patch(nn.Linear(4, 4, dtype=torch.complex64))(torch.ones(4, dtype=torch.complex64))
    assert patch(nn.Linear(4, 2, device="meta"))(torch.ones(3, 4, device="meta")).shape == (3, 2)
    assert launches() == start


def test_mistakes():
    with pytest.raises(TypeError, match=r"b has dtype torch\.float32"):
        matmul(random(2, 2), random(2, 2, dtype=torch.float32))
    with pytest.raises(ValueError, match="a's 3 columns"):
        matmul(random(2, 3), random(2, 2))
    with pytest.raises(TypeError, match="model is of type str"):
        patch("model")
