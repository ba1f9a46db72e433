"""A quantised layer on CUDA tensors, under Inductor and in a CUDA graph."""

import gemmtune


def test_a_layer_is_exact_when_it_is_moved_compiled_and_captured(torch):
    from gemmtune.torch import QuantizedLinear

    n, k = 1024, 4096
    codes = torch.randint(-8, 8, (n, k), dtype=torch.int8)
    scales = 2.0 ** torch.randint(-3, 0, (n, k // 128))
    group = {"targets": ["Linear"], "weights": {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 128}}
    config = {"quant_method": "compressed-tensors", "config_groups": {"all": group}}
    layer = QuantizedLinear(gemmtune.pack_weights({"weight": codes, "weight_scale": scales.bfloat16()}, config)).cuda()
    weights = (codes * scales.repeat_interleave(128, dim=1)).double().cuda()
    compiled = torch.compile(layer, fullgraph=True)
    for m in (1, 48, 2000):
        x = torch.randint(-2, 3, (m, k), device="cuda", dtype=torch.bfloat16)
        assert torch.equal(compiled(x), (x.double() @ weights.T).bfloat16())
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = layer(x)
        x.neg_()
        graph.replay()
        assert torch.equal(result, (x.double() @ weights.T).bfloat16())
