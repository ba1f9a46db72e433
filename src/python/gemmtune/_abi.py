"""gemmtune.h in ctypes: its numbers, its structs and the prototypes that the package uses."""

import ctypes
import struct
from ctypes import POINTER, c_char_p, c_double, c_float, c_int32, c_int64, c_uint64, c_void_p
from typing import Any

ORDER = {"row": 101, "col": 102}
LAYOUT = {"nn": 0, "nt": 1, "tn": 2, "tt": 3}
COMPUTE = {
    "f16": 1,
    "f32": 4,
    "f64": 16,
    "u8": 64,
    "u32": 128,
    "i8": 256,
    "i32": 512,
    "bf16": 1024,
    "tf32": 4096,
    "tf32x3": 8192,
}
SCALE = {"none": 0, "tensor": 1, "vector": 2, "block_1x128": 3, "block_128x128": 4, "block_1x16": 5, "block_1x32": 6}
TYPE_NVFP4, TYPE_MXFP4, TYPE_MXFP8, TYPE_E8M0 = 7, 14, 15, 16  # no array has these
BIAS = {"none": 0, "per_row": 1, "per_column": 2}
ACTIVATION = {"none": 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}
GATE = {"none": 0, "swiglu": 1, "geglu": 2, "geglu_tanh": 3, "gpt_oss": 4}
GATE_ORDER = {"halves": 0, "interleaved": 1}
GROUPING = {"none": 0, "m": 1, "masked": 2, "k": 3}
ON_MISS = {"tune": 1, "predict": 2, "require": 3, "fallback": 4, "background": 5}
EFFORT = {"quick": 1, "normal": 2, "exhaustive": 3}
SWITCH = {"on": 1, "off": 2}

ProgressCallback = ctypes.CFUNCTYPE(c_int32, c_void_p, c_char_p, c_int64, c_int64)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [("size", c_uint64)] + [(name, kind) for kind, names in groups for name in names.split()]


class _Sized(ctypes.Structure):
    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class Options(_Sized):
    """gemmtune_options."""

    _fields_ = _fields(
        (c_char_p, "db device nvrtc record log"),
        (c_int32, "on_miss effort"),
        (c_int64, "budget_ms workspace_bytes"),
        (c_int32, "cublaslt ordinal"),
        (ProgressCallback, "progress"),
        (c_void_p, "progress_data"),
        (c_char_p, "base_db"),
        (c_int64, "background_bytes"),
    )


class Stats(_Sized):
    """gemmtune_stats."""

    _fields_ = _fields(
        (c_int64, "compiled timed verified rejected hits near_hits misses unverified launches unsaved fallbacks")
    )


class Problem(_Sized):
    """gemmtune_problem."""

    _fields_ = _fields(
        (c_int32, "order layout"),
        (c_int64, "m n k"),
        (c_int32, "type_a type_b type_c type_d compute fast_accumulation"),
        (c_double, "alpha beta"),
        (c_int64, "lda ldb ldc ldd batch stride_a stride_b stride_c stride_d"),
        (c_int32, "bias type_bias activation scale_a scale_b scale_d"),
        (c_int64, "scale_a_line_stride scale_a_k_stride scale_b_line_stride scale_b_k_stride"),
        (c_int64, "stride_bias stride_scale_a stride_scale_b"),
        (c_int32, "align_a align_b align_c align_d"),
        (c_int32, "gate gate_order grouping groups zero_unused_rows gather"),
        (c_int64, "gather_rows expected_rows"),
        (c_double, "alpha_imag beta_imag"),
        (c_int32, "conjugate_a conjugate_b pointer_batch device_scalars"),
        (c_int32, "packed_version group_size type_group_scale zero_points act_order k_padding"),
    )


class Tensor(_Sized):
    """gemmtune_tensor."""

    _fields_ = _fields(
        (c_char_p, "name dtype"),
        (c_void_p, "data"),
        (c_int64, "rank"),
        (c_int64 * 4, "shape"),
        (c_char_p, "layer"),
        (c_int32, "part expert"),
    )


class WeightsInfo(_Sized):
    """gemmtune_weights_info."""

    _fields_ = _fields(
        (c_int64, "bytes n k"),
        (c_int32, "experts version type group_size type_group_scale zero_points act_order k_padding"),
    )


class ExpertsLayer(_Sized):
    """gemmtune_experts_layer."""

    _fields_ = _fields(
        (c_int64, "tokens hidden intermediate"),
        (c_int32, "experts topk type compute gate gate_order transposed_up transposed_down"),
        (c_int32, "up_bias down_bias type_bias type_topk_weights"),
        (c_int64, "id_bytes ldx ldy ld_up ld_down stride_up stride_down expected_rows"),
        (POINTER(WeightsInfo), "packed_up packed_down"),
    )


class ExpertsOperands(_Sized):
    """gemmtune_experts_operands."""

    _fields_ = _fields(
        (c_void_p, "x up down topk_ids topk_weights up_bias down_bias y scratch"), (c_int64, "scratch_bytes")
    )


class Workload(_Sized):
    """gemmtune_workload."""

    _fields_ = _fields(
        (POINTER(c_char_p), "inputs flags"),
        (c_char_p, "tokens"),
        (c_int64, "tensor_parallel unfused experts expert_parallel weight_only"),
    )


class TuneOptions(_Sized):
    """gemmtune_tune_options."""

    _fields_ = _fields((c_int32, "force one_gpu"), (c_char_p, "shard"), (c_int64, "total_budget_ms hang_timeout_s"))


class ExplainOptions(_Sized):
    """gemmtune_explain_options."""

    _fields_ = _fields((c_char_p, "variant"), (c_int64, "candidates"), (c_int32, "source ptx"))


class CoverageOptions(_Sized):
    """gemmtune_coverage_options."""

    _fields_ = _fields((c_int64, "measured"), (c_char_p, "driver"))


class PruneOptions(_Sized):
    """gemmtune_prune_options."""

    _fields_ = _fields((POINTER(Workload), "keep"), (c_int32, "predicted emulated stale dry_run"))


# The pointers of gemmtune_operands in order, under the names of matmul's arguments.
OPERANDS = ("a", "b", "c", "out", "bias", "scale_a", "scale_b", "scale_d")
A, B, C, OUT, BIAS_VECTOR, SCALE_A, SCALE_B, SCALE_D = range(len(OPERANDS))
# gemmtune_operands with only those. Packing bytes costs a third of filling in a ctypes.Structure.
_operands = struct.Struct(f"{1 + len(OPERANDS)}Q64x")
pack_operands = _operands.pack
pack_grouped_operands = struct.Struct(f"{1 + len(OPERANDS)}Q32xQ24x").pack  # The offsets follow them.
OPERANDS_SIZE = _operands.size

_problem, _out, _flag = POINTER(Problem), POINTER(c_void_p), POINTER(c_int32)

# The arguments of each function that returns a status, without its gemmtune_ prefix.
PROTOTYPES: dict[str, list[Any]] = {
    "context_create": [POINTER(Options), _out],
    "context_flush": [c_void_p],
    "context_stats": [c_void_p, POINTER(Stats)],
    "gemm": [c_void_p, _problem, c_char_p, c_void_p],
    "try_gemm": [c_void_p, _problem, c_char_p, c_void_p, POINTER(c_int32)],
    "experts": [c_void_p, POINTER(ExpertsLayer), POINTER(ExpertsOperands), c_void_p, _flag],
    "experts_problems": [POINTER(ExpertsLayer), _problem, _problem],
    "experts_scratch_bytes": [POINTER(ExpertsLayer), POINTER(c_int64)],
    "nvfp4_pack": [c_int32, c_void_p, *[c_int64] * 4, c_float, c_void_p, c_void_p, POINTER(c_float)],
    "nvfp4_scales_bytes": [c_int64, c_int64, POINTER(c_int64)],
    "mx_pack": [c_int32, c_int32, c_void_p, *[c_int64] * 4, c_void_p, c_void_p],
    "mx_scales_bytes": [c_int64, c_int64, POINTER(c_int64)],
    "mx_tile_scales": [c_void_p, c_int64, c_int64, c_void_p],
    "weights_pack": [c_char_p, POINTER(Tensor), c_int64, c_int32, _out, POINTER(c_int64)],
    "weights_describe": [c_void_p, c_int64, POINTER(WeightsInfo)],
    "weights_unpack": [c_void_p, c_int64, c_int32, c_void_p],
    "weights_problem": [POINTER(WeightsInfo), _problem],
    "plan_create": [c_void_p, _problem, _out],
    "plan_run": [c_void_p, c_char_p, c_void_p],
    "plan_json": [c_void_p, _out],
    "tune": [c_void_p, _problem, _out],
    "frontier": [c_void_p, _problem, _out],
    "problem_parse": [c_char_p, POINTER(c_char_p), _problem],
    "bytes_parse": [c_char_p, POINTER(c_int64)],
    "problem_flags_json": [_out],
    "workload_json": [POINTER(Workload), _out],
    "tune_workload": [c_void_p, POINTER(Workload), POINTER(TuneOptions), _out],
    "explain": [c_void_p, _problem, POINTER(ExplainOptions), _out],
    "db_list": [c_void_p, c_char_p, _out],
    "db_verify": [c_void_p, _out],
    "db_coverage": [c_void_p, POINTER(Workload), POINTER(CoverageOptions), _out],
    "db_diff": [c_void_p, c_char_p, c_double, _out],
    "db_merge": [c_void_p, POINTER(c_char_p), _out],
    "db_prune": [c_void_p, POINTER(PruneOptions), _out],
    "device_json": [c_char_p, c_int32, _out],
    "registry_json": [_out],
    "gpu_push": [c_void_p, c_int32],
    "gpu_pop": [c_void_p],
    "memory_alloc": [c_void_p, c_int64, _out],
    "memory_free": [c_void_p, c_void_p],
    "memory_upload": [c_void_p, c_void_p, c_void_p, c_int64, c_void_p],
    "memory_download": [c_void_p, c_void_p, c_void_p, c_int64, c_void_p],
    "memory_ordinal": [c_void_p, c_void_p, _flag],
    "stream_wait": [c_void_p, c_void_p, c_void_p],
    "stream_synchronize": [c_void_p, c_void_p],
    "stream_is_capturing": [c_void_p, c_void_p, _flag],
    "event_record": [c_void_p, c_void_p, _out],
    "event_query": [c_void_p, c_void_p, _flag],
    "event_destroy": [c_void_p, c_void_p],
}

# The result and arguments of the others.
OTHER_PROTOTYPES: dict[str, tuple[Any, list[Any]]] = {
    "version": (c_char_p, []),
    "last_error": (c_char_p, []),
    "status_name": (c_char_p, [c_int32]),
    "string_free": (None, [c_void_p]),
    "weights_free": (None, [c_void_p]),
    "context_destroy": (None, [c_void_p]),
    "plan_destroy": (None, [c_void_p]),
}
