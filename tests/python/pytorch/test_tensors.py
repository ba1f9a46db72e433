"""gemmtune.matmul and plans on tensors."""

from pathlib import Path

import pytest
import torch

import gemmtune
from support.foreign_arrays import Memory, new_stream
from support.tensors_on_emulator import posing_as_cuda


def integers(*shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(dtype)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_cpu_tensors_are_copied_in_and_out(dtype):
    a, w = integers(19, 96, dtype=dtype)[:, ::2], integers(24, 48, dtype=dtype)
    result = gemmtune.matmul(a, w.T, out_dtype=torch.float32)
    assert torch.equal(result, a.float() @ w.float().T)


def test_mistakes():
    a = integers(4, 4)
    for arguments, exception, message in [
        ({"a": a.to("meta")}, ValueError, "a is on the device meta"),
        ({"b": a.to_sparse()}, TypeError, "b is a sparse"),
        ({"b": a.long()}, TypeError, r"b has dtype torch\.int64"),
        ({"b": torch.view_as_complex(integers(4, 4, 2)).conj().imag}, ValueError, "b is negated lazily"),
        ({"out": integers(4, 4).requires_grad_()}, ValueError, "out is read-only"),
        ({"out": a.T}, ValueError, "out overlaps a"),
    ]:
        with pytest.raises(exception, match=message):
            gemmtune.matmul(**{"a": a, "b": a, **arguments})


def test_work_on_cuda_tensors_runs_on_the_current_stream():
    w = integers(4, 8)
    with posing_as_cuda() as cuda:
        a, weight = cuda.tensor(integers(8, 8)), torch.nn.Parameter(cuda.tensor(w))
        plan = gemmtune.plan(a, weight.T)
        for call in (plan, lambda: gemmtune.matmul(a, weight.T), lambda: plan(stream=new_stream())):
            cuda.stream, later = new_stream(), Memory(integers(8, 8).numpy())
            cuda.memory(a).copy_later(later, cuda.stream)
            assert (cuda.memory(call()).read(cuda.stream) == later.host @ w.numpy().T).all()
        with pytest.raises(ValueError, match=r"a has .* but the plan was made for"):
            plan(a.T)


def test_autograd_notices_that_out_was_overwritten():
    a, b, weight = integers(8, 8), integers(8, 4), torch.ones(8, 4, requires_grad=True)
    saved, other = torch.ones(8, 4), torch.ones(8, 4)
    plan = gemmtune.plan(a, b, out=saved)
    assert saved._version == 0
    for tensor, write in [
        (saved, lambda: gemmtune.matmul(a, b, out=saved)),
        (saved, lambda: gemmtune.matmul(a[:4], b, out=saved[:4])),
        (saved, plan),
        (other, lambda: plan(out=other)),
    ]:
        loss = (tensor * weight).sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert torch.equal(gemmtune.matmul(a, b, out=torch.empty(8, 4)), a @ b)


def test_each_write_to_a_cuda_tensor_raises_its_version():
    with posing_as_cuda() as cuda:
        a, b, out, other = (cuda.tensor(integers(8, columns)) for columns in (8, 4, 4, 4))
        plan = gemmtune.plan(a, b, out=out)
        for write in plan, lambda: plan(out=other), lambda: gemmtune.matmul(a, b, out=out):
            write()
        assert [each._version for each in (a, b, out, other)] == [0, 0, 2, 1]


def test_pytorch_still_has_the_private_function_that_gives_the_stream():
    """A CPU build lacks it, so the tests above supply it. The code that torch.compile generates for CUDA imports it."""
    generator = Path(torch.__file__).with_name("_inductor") / "codegen/cuda/device_op_overrides.py"
    assert "from torch._C import _cuda_getCurrentRawStream" in generator.read_text()
