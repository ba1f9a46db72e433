// Every importer, through the one function that tells their formats apart. The first byte chooses the flags.
#include <set>

#include "base/file.hpp"
#include "fuzz/target.hpp"
#include "workload/lines.hpp"
#include "workload/recording.hpp"
#include "workload/workload.hpp"

namespace gemmtune::fuzz {
namespace {

workload::Options options_from(uint8_t bits) {
  workload::Options chosen{.tokens = (bits & 1) != 0 ? "1,3..5" : "16", .tensor_parallel = (bits & 2) != 0 ? 2 : 1};
  if ((bits & 4) != 0) chosen.defaults["dtype"] = "e4m3";
  if ((bits & 8) != 0) chosen.defaults["order"] = "col";
  if ((bits & 16) != 0) chosen.defaults["beta"] = "1";
  if ((bits & 32) != 0) chosen.tokens.clear();
  return chosen;
}

// With one of the top two bits, the input is a config.json, then a form feed, then the settings that lie beside it.
std::string write_input(const std::string& folder, uint8_t bits, std::string_view input) {
  const bool has_settings = bits >= 64;
  std::string path = folder + (has_settings ? "/config.json" : "/input");
  put(path, has_settings ? workload::before(input, "\f") : input);
  if ((bits & 64) != 0) put(folder + "/quantize_config.json", workload::after(input, "\f"));
  if ((bits & 128) != 0) put(folder + "/hf_quant_config.json", workload::after(input, "\f"));
  return path;
}

bool run_workloads(std::string_view input) {
  const auto bits = take<uint8_t>(input);
  const std::string folder = empty_folder(), path = write_input(folder, bits, input), recording = folder + "/recording";
  const workload::Options flags = options_from(bits);
  workload::Workload read;
  try {
    read = workload::read({path}, flags);
  } catch (const Error& error) {
    require(error.status() == GEMMTUNE_ERROR_INVALID_ARGUMENT && std::string_view(error.what()).starts_with(path),
            "a refusal is bad input, and names the file");
    return false;
  }
  require(!read.items.empty() && !summary(read).empty(), "an import yields a problem");
  std::set<Problem> distinct;
  for (const workload::Item& item : read.items) {
    const Problem& key = item.problem;
    require(key == normalised(key) && key.m > 0 && key.n > 0 && key.batch > 0, "a problem can be tuned");
    require(item.count > 0 && item.first[axis_m] <= key.m, "a problem has calls, and ends its range");
    require(distinct.insert(key).second, "a problem comes once");
  }
  const workload::Item& last = read.items.back();
  workload::append_problem(recording, last.problem, last.count);
  const workload::Item again = workload::read({recording}, {}).items.at(0);
  require(again.problem == last.problem && again.count == last.count, "a problem survives being recorded");
  return true;
}

std::string recording_seed() {
  const std::string path = empty_folder() + "/recording";
  Problem fused = make_problem(7, 64, 128, Type::i8);
  fused.bias = Bias::per_row;
  fused.a.alignment = 4;
  workload::append_problem(path, normalised(fused), 1);
  workload::append_problem(path, make_problem(16, 32, 64, Type::nvfp4), 12);
  return *read_file(path);
}

constexpr const char* cublaslt_log =
    "[0][cublasLt][7][Trace][cublasLtMatmul] A=0X7000 Adesc=[type=R_8F_E4M3 rows=96 cols=160 ld=96] B=0X8000 "
    "Bdesc=[type=R_8F_E5M2 rows=96 cols=24 ld=96] C=0X9000 Cdesc=[type=R_16BF rows=160 cols=24 ld=160] D=0X9000 "
    "Ddesc=[type=R_16BF rows=160 cols=24 ld=160 batchCount=2 stridedBatchOffset=3840 order=ORDER_COL] "
    "computeDesc=[computeType=COMPUTE_32F transa=OP_T epilogue=EPILOGUE_GELU_BIAS biasDataType=R_16BF "
    "aScalePointer=0x100 aScaleMode=VEC128_32F fastAccumMode=1] beta=?\n";
constexpr const char* cublas_log =
    "I! cuBLAS (v12.4) function cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t) called:\n"
    "i!  transa: type=t; val=CUBLAS_OP_T(1)\ni!  transb: type=t; val=CUBLAS_OP_N(0)\ni!  m: type=int; val=160\n"
    "i!  n: type=int; val=24\ni!  k: type=int; val=96\ni!  A: type=float; val=POINTER (IN HEX:0x0x7004)\n"
    "i!  lda: type=int; val=96\ni!  ldb: type=int; val=96\ni!  ldc: type=int; val=160\n"
    "i!  strideC: type=long; val=3840\ni!  batchCount: type=int; val=2\ni!Process=1; "
    "MathMode=CUBLAS_TF32_TENSOR_OP_MATH\n";
constexpr const char* tunableop_file =
    "Validator,PT_VERSION,2.5.0\nGemmStridedBatchedTunableOp_Half_TN,tn_160_24_96_B_3_ld_96_96_160,Default,0.01\n"
    "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_BFloat16_TN,tn_160_24_96_ld_96_96_160_rw_1_bias_BFloat16\n";
constexpr const char* profiler_file =
    "OperationKind,gemm_kind,m,n,k,A,B,C,D,beta,batch_count,accum\n"
    "gemm,universal,24,160,96,f16:row,f16:column,void:column,f32:column,0,1,f32\n";
constexpr const char* expert_model =
    R"("model_type": "mixtral", "hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4,
       "num_hidden_layers": 2, "vocab_size": 128, "num_local_experts": 4, "num_experts_per_tok": 2)";
constexpr const char* quantisations[] = {
    R"({"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": false, "dynamic": {"-:.*o_proj": {}}})",
    R"({"quant_method": "awq", "group_size": 64, "version": "GEMM", "zero_point": true})",
    R"({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]})",
    R"({"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["*.mlp*"]})",
    R"({"quant_algo": "MXFP8"})",
    R"({"quant_method": "compressed-tensors", "config_groups": {"a": {"targets": ["re:.*proj"], "weights":
        {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32, "actorder": "group"}}}})"};

std::vector<std::string> workload_seeds() {
  std::vector<std::string> seeds{
      recording_seed(),
      "name,m,n,k,dtype,layout,count\nqkv,16,\"6,144\",4096,bf16,nt,32\nhead,1..64,256,4.096E+03,half,tnn,1\n",
      "# shapes\nshape;ta;tb;batch;lda;stride_a;beta;bias;activation;order\n8x9x10;T;N;2;16;0;0,5;yes;relu;col\n",
      R"([{"m": 16, "n": 32, "k": 128, "dtype": "e4m3", "scale_a": "1x128", "count": 3}, [2, 3, 4], "64x64x64"])",
      R"({"problems": [{"m":4,"n":8,"k":8,"a":"f32","d":"f32","compute":"tf32","first_m":3,"name":"x"}]})",
      R"({"model_type": "deepseek_v3", "hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4,
          "num_hidden_layers": 2, "vocab_size": 100, "kv_lora_rank": 128, "q_lora_rank": 128, "qk_nope_head_dim": 64,
          "qk_rope_head_dim": 32, "v_head_dim": 64, "n_routed_experts": 4, "n_shared_experts": 1, "mlp_only_layers": [0],
          "num_experts_per_tok": 2, "moe_intermediate_size": 128, "first_k_dense_replace": 1, "moe_layer_freq": 1,
          "quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128],
                                  "modules_to_not_convert": ["*.o_proj", "mlp"]}})",
      R"({"text_config": {"model_type": "qwen3_vl", "hidden_size": 64, "intermediate_size": 96, "head_dim": 8,
          "num_attention_heads": 4, "num_key_value_heads": 1, "num_hidden_layers": 1, "vocab_size": 50, "dtype": "f16"},
          "vision_config": {"hidden_size": 32, "depth": 2, "intermediate_size": 48, "spatial_merge_size": 2,
                            "out_hidden_size": 64, "deepstack_visual_indexes": [1]}})",
      R"({"model_type": "qwen3_next", "hidden_size": 64, "num_hidden_layers": 4, "num_experts": 16, "x": NaN,
          "quantization_config": {"quant_method": "compressed-tensors", "ignore": ["re:.*linear_attn"],
            "config_groups": {"a": {"targets": ["Linear"], "weights": {"type": "float", "strategy": "channel"},
                                    "input_activations": {"type": "float", "strategy": "token"}}}}})",
      R"({"traceEvents": [{"name": "aten::addmm", "ts": 1, "dur": 2, "args": {"Input Dims": [[8], [4, 16], [16, 8]],
          "Input Strides": [[1], [16, 1], [1, 16]], "Input type": ["float", "float", "float"]}}]})",
      "| op | Shape (B, M, K, N) |\n|-|-|\n| #1 | (2, 8, 16, 24) |\n| sum | 1x2x3x4 |\n",
      "     m     n   k  Time (ms)\n0  8.0  16.0  24        0.5\n1  9.0  16.0  24\n",
      R"(Name  Self CPU  # of Calls  Input Shapes
aten::linear  1us  3  [[2, 4, 16], [8, 16], [8]]
aten::bmm  1us  2  [[2, 4, 16], [2, 16, 8]]
)",
      R"(AUTOTUNE addmm(4x8, 4x16, 16x8)
strides: [0, 1], [16, 1], [1, 16]
dtypes: torch.half, torch.half, torch.half
)",
      "2 hipblaslt-bench -m 8 -n 4 -k 16 --transA T --a_type f8_r --d_type bf16_r --scaleA 1 --bias_vector\n",
      cublaslt_log,
      cublas_log,
      tunableop_file,
      profiler_file};
  for (std::string& seed : seeds) seed.insert(0, 1, '\1');
  for (const char* settings : quantisations) {
    seeds.push_back(format("\1{{{}, \"quantization_config\": {}}}", expert_model, settings));
  }
  seeds.push_back(format("\101{{{}}}\f{}", expert_model, R"({"bits": 4, "group_size": 64, "desc_act": true})"));
  seeds.push_back(format("\201{{{}}}\f{}", expert_model, R"({"quantization": {"quant_algo": "MIXED_PRECISION",
      "quantized_layers": {"model.layers.0.self_attn": {"quant_algo": "FP8"}}}})"));
  return seeds;
}

}  // namespace

const Target workloads{"workloads", run_workloads, workload_seeds};

}  // namespace gemmtune::fuzz
