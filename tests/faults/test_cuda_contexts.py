"""Two GPUs, and CUDA contexts that are foreign, absent or gone."""

GPUS = "h100-sxm,a100-sxm-80"


def test_a_call_finds_its_gpu_whatever_is_current_and_leaves_that_alone(host):
    host("contexts", "any_current_context", device=GPUS)


def test_a_plan_refuses_the_stream_of_another_context(host):
    host("contexts", "foreign_stream", device=GPUS)


def test_no_kernel_or_plan_outlives_its_cuda_context(host):
    host("contexts", "resets", device=GPUS)
