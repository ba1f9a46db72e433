/* A program written against release 0.2, which calls every function of it. Never edit it: it must keep working.
 * The functions of release 0.1 are called by that release's client, which also prints the last line. */
#define main main_of_0_1
#include "../0.1/client.c"
#undef main

static const gemmtune_text f32_flags[] = {"dtype=f32", "layout=nn", NULL};
static const gemmtune_text shapes[] = {"2x2x3", NULL};

static void open_context(const char* db, int32_t on_miss) {
  gemmtune_options options = GEMMTUNE_OPTIONS_INIT;
  options.db = db;
  options.on_miss = on_miss;
  options.effort = GEMMTUNE_EFFORT_QUICK;
  options.budget_ms = 1;
  options.cublaslt = GEMMTUNE_SWITCH_OFF;
  OK(gemmtune_context_create(&options, &context));
}

static void multiply_complex(void) {
  /* (1 + 2i)(3 + 4i) is -5 + 10i, and with the first conjugated it is 11 - 2i. */
  float singles[] = {1, 2, 3, 4, 0, 0};
  double doubles[] = {1, 2, 3, 4, 1, 1};
  const float one[] = {1, 0}, zero[] = {0, 0};
  const double i[] = {0, 1}, two[] = {2, 0};
  float* c = on_gpu(singles, sizeof singles);
  double* z = on_gpu(doubles, sizeof doubles);
  OK(gemmtune_cgemm(context, GEMMTUNE_ORDER_ROW_MAJOR, GEMMTUNE_NO_TRANS, GEMMTUNE_NO_TRANS, 1, 1, 1, one, c, 1, c + 2,
                    1, zero, c + 4, 1, NULL));
  OK(gemmtune_zgemm(context, GEMMTUNE_ORDER_COL_MAJOR, GEMMTUNE_CONJ_TRANS, GEMMTUNE_NO_TRANS, 1, 1, 1, i, z, 1, z + 2,
                    1, two, z + 4, 1, NULL));
  OK(gemmtune_memory_download(context, doubles, z, sizeof doubles, NULL));
  EXPECT(holds(c + 2, 3, 4, -5, 10) && doubles[4] == 4 && doubles[5] == 13);
  OK(gemmtune_memory_free(context, c));
  OK(gemmtune_memory_free(context, z));
}

static void multiply_packed(void) {
  /* Four lines of the codes 0, 1, 2, 3, 8, 9, 14 and 15 twice over, less 8, which add up to -24. */
  const uint32_t codes[8] = {0xfe983210, 0xfe983210, 0xfe983210, 0xfe983210,
                             0xfe983210, 0xfe983210, 0xfe983210, 0xfe983210};
  const uint16_t f16_scales[] = {0x3800, 0x3c00, 0x4000, 0xbc00}; /* 0.5, 1, 2 and -1 */
  const int64_t shape[] = {4, 16};
  gemmtune_tensor tensors[] = {GEMMTUNE_TENSOR_INIT, GEMMTUNE_TENSOR_INIT, GEMMTUNE_TENSOR_INIT};
  tensors[0].name = "weight_packed", tensors[0].dtype = "I32", tensors[0].data = codes;
  tensors[0].rank = 2, tensors[0].shape[0] = 4, tensors[0].shape[1] = 2;
  tensors[1].name = "weight_scale", tensors[1].dtype = "F16", tensors[1].data = f16_scales;
  tensors[1].rank = 2, tensors[1].shape[0] = 4, tensors[1].shape[1] = 1;
  tensors[2].name = "weight_shape", tensors[2].dtype = "I64", tensors[2].data = shape;
  tensors[2].rank = 1, tensors[2].shape[0] = 2;
  const char* config =
      "{\"quant_method\": \"compressed-tensors\", \"format\": \"pack-quantized\", \"config_groups\": {\"group_0\": "
      "{\"targets\": [\"Linear\"], \"weights\": {\"type\": \"int\", \"num_bits\": 4, \"symmetric\": true, "
      "\"strategy\": \"group\", \"group_size\": 16}}}}";
  void* packed = NULL;
  int64_t bytes = 0;
  float weights[64];
  gemmtune_weights_info info = GEMMTUNE_WEIGHTS_INFO_INIT;
  OK(gemmtune_weights_pack(config, tensors, 3, 1, &packed, &bytes));
  OK(gemmtune_weights_describe(packed, bytes, &info));
  EXPECT(info.n == 4 && info.k == 16 && info.type == GEMMTUNE_TYPE_PACKED_INT4 && info.bytes == bytes);
  OK(gemmtune_weights_unpack(packed, bytes, GEMMTUNE_TYPE_F32, weights));
  EXPECT(weights[0] == -4 && weights[7] == 3.5F && weights[63] == -7);

  uint16_t f16_ones[16];
  for (int k = 0; k < 16; ++k) f16_ones[k] = 0x3c00;
  void *a = on_gpu(f16_ones, sizeof f16_ones), *b = on_gpu(packed, bytes), *d = on_gpu(weights, 16);
  gemmtune_weights_free(packed);
  gemmtune_problem problem = GEMMTUNE_PROBLEM_INIT;
  gemmtune_operands operands = GEMMTUNE_OPERANDS_INIT;
  problem.m = 1, problem.type_a = GEMMTUNE_TYPE_F16, problem.type_d = GEMMTUNE_TYPE_F32;
  operands.a = a, operands.b = b, operands.d = d;
  OK(gemmtune_weights_problem(&info, &problem));
  OK(gemmtune_gemm(context, &problem, &operands, NULL));
  EXPECT(holds(d, -12, -24, -48, 24));
  OK(gemmtune_memory_free(context, a));
  OK(gemmtune_memory_free(context, b));
  OK(gemmtune_memory_free(context, d));
}

static void run_experts(void) {
  /* The token goes to the second expert, whose g is 32 and whose u is 2. In f32, silu(32) is 32. */
  const float x[] = {1, 1, 1, 1}, up[16] = {[8] = 8, 8, 8, 8, 2}, down[8] = {[4] = 1, 2, 3, 4}, weight[] = {0.5F};
  const int32_t id[] = {1};
  gemmtune_experts_layer layer = GEMMTUNE_EXPERTS_LAYER_INIT;
  layer.tokens = 1, layer.hidden = 4, layer.intermediate = 1, layer.experts = 2, layer.topk = 1;
  layer.type = GEMMTUNE_TYPE_F32;
  gemmtune_problem first = GEMMTUNE_PROBLEM_INIT, second = GEMMTUNE_PROBLEM_INIT;
  OK(gemmtune_experts_problems(&layer, &first, &second));
  EXPECT(first.gate == GEMMTUNE_GATE_SWIGLU && first.n == 2 && second.grouping == GEMMTUNE_GROUPING_M);

  gemmtune_experts_operands operands = GEMMTUNE_EXPERTS_OPERANDS_INIT;
  void* memory[] = {on_gpu(x, sizeof x),
                    on_gpu(up, sizeof up),
                    on_gpu(down, sizeof down),
                    on_gpu(id, sizeof id),
                    on_gpu(weight, sizeof weight),
                    on_gpu(x, sizeof x),
                    NULL};
  OK(gemmtune_experts_scratch_bytes(&layer, &operands.scratch_bytes));
  OK(gemmtune_memory_alloc(context, operands.scratch_bytes, &memory[6]));
  operands.x = memory[0], operands.up = memory[1], operands.down = memory[2], operands.topk_ids = memory[3];
  operands.topk_weights = memory[4], operands.y = memory[5], operands.scratch = memory[6];
  OK(gemmtune_experts(context, &layer, &operands, NULL, NULL));
  float y[4];
  OK(gemmtune_memory_download(context, y, operands.y, sizeof y, NULL));
  for (int column = 0; column < 4; ++column) {
    const float error = y[column] - 32.0F * (float)(column + 1);
    EXPECT(error > -0.01F && error < 0.01F);
  }
  for (int i = 0; i < 7; ++i) OK(gemmtune_memory_free(context, memory[i]));
}

static void pack_mx(void) {
  const float line[32] = {12, -6, 1};
  const unsigned char exponent = 130;
  unsigned char values[16], scales[512];
  int64_t bytes = 0;
  OK(gemmtune_mx_scales_bytes(1, 32, &bytes));
  EXPECT(bytes == (int64_t)sizeof scales);
  OK(gemmtune_mx_pack(GEMMTUNE_TYPE_MXFP4, GEMMTUNE_TYPE_F32, line, 1, 32, 32, 1, values, scales));
  EXPECT(values[0] == 0xd7 && values[1] == 0x01 && scales[0] == 128);
  OK(gemmtune_mx_tile_scales(&exponent, 1, 32, scales));
  EXPECT(scales[0] == 130 && scales[1] == 0);
}

static gemmtune_workload small_workload(void) {
  gemmtune_workload workload = GEMMTUNE_WORKLOAD_INIT;
  workload.inputs = shapes, workload.flags = f32_flags;
  return workload;
}

static void tune_workload(void) {
  const gemmtune_workload workload = small_workload();
  gemmtune_problem problem = GEMMTUNE_PROBLEM_INIT;
  gemmtune_tune_options options = GEMMTUNE_TUNE_OPTIONS_INIT;
  gemmtune_explain_options explaining = GEMMTUNE_EXPLAIN_OPTIONS_INIT;
  int64_t bytes = 0;
  OK(gemmtune_bytes_parse("2MiB", &bytes));
  OK(gemmtune_problem_parse(shapes[0], f32_flags, &problem));
  EXPECT(bytes == 2 << 20 && problem.k == 3 && problem.type_a == GEMMTUNE_TYPE_F32);
  OK(gemmtune_problem_flags_json(&json));
  EXPECT(json_has("\"out_dtype\""));
  OK(gemmtune_workload_json(&workload, &json));
  EXPECT(json_has("\"problems\""));
  options.one_gpu = 1;
  OK(gemmtune_tune_workload(context, &workload, &options, &json));
  EXPECT(json_has("\"time_us\""));
  explaining.variant = "generic", explaining.source = 1;
  OK(gemmtune_explain(context, &problem, &explaining, &json));
  EXPECT(json_has("gemmtune_generic"));
}

/* The context's folder is empty until the first one is merged into it. */
static void merge_and_serve(const char* first_db) {
  const gemmtune_workload workload = small_workload();
  const char* const sources[] = {first_db, NULL};
  const gemmtune_coverage_options covering = GEMMTUNE_COVERAGE_OPTIONS_INIT;
  gemmtune_prune_options pruning = GEMMTUNE_PRUNE_OPTIONS_INIT;
  OK(gemmtune_db_merge(context, sources, &json));
  EXPECT(json_has("\"records_merged\""));
  OK(gemmtune_db_list(context, NULL, &json));
  EXPECT(json_has("\"packed_int4\""));
  OK(gemmtune_db_verify(context, &json));
  EXPECT(json_has("\"faults\""));
  OK(gemmtune_db_coverage(context, &workload, &covering, &json));
  EXPECT(!json_has("no record"));
  OK(gemmtune_db_diff(context, first_db, 5, &json));
  EXPECT(json_has("\"counts\""));
  pruning.dry_run = 1;
  OK(gemmtune_db_prune(context, &pruning, &json));
  EXPECT(json_has("\"dry_run\""));

  void *a = on_gpu(a_values, sizeof a_values), *b = on_gpu(b_values, sizeof b_values), *d = on_gpu(a_values, 16);
  gemmtune_problem problem = small_problem();
  gemmtune_operands operands = GEMMTUNE_OPERANDS_INIT;
  gemmtune_offer offer = GEMMTUNE_OFFER_INIT;
  int32_t launched = 0;
  operands.a = a, operands.b = b, operands.d = d;
  OK(gemmtune_offer_gemm(context, &problem, &operands, NULL, GEMMTUNE_TAKE_FASTER, &offer));
  EXPECT(!offer.launched && offer.verdict == GEMMTUNE_VERDICT_UNTIMED && holds(d, 1, 2, 3, 4));
  OK(gemmtune_try_gemm(context, &problem, &operands, NULL, &launched));
  EXPECT(launched && holds(d, 4, 5, 10, 11));
  problem.activation = GEMMTUNE_ACTIVATION_SILU;
  OK(gemmtune_try_gemm(context, &problem, &operands, NULL, &launched));
  EXPECT(!launched && holds(d, 4, 5, 10, 11));
  OK(gemmtune_memory_free(context, a));
  OK(gemmtune_memory_free(context, b));
  OK(gemmtune_memory_free(context, d));
}

int main(void) {
  const char* parent = getenv("GEMMTUNE_DB");
  char first_db[4096], second_db[4096];
  EXPECT(parent != NULL);
  snprintf(first_db, sizeof first_db, "%s/first", parent);
  snprintf(second_db, sizeof second_db, "%s/second", parent);

  open_context(first_db, GEMMTUNE_ON_MISS_PREDICT);
  multiply_complex();
  multiply_packed();
  run_experts();
  tune_workload();
  gemmtune_context_destroy(context);
  open_context(second_db, GEMMTUNE_ON_MISS_FALLBACK);
  merge_and_serve(first_db);
  gemmtune_context_destroy(context);
  pack_mx();
  return main_of_0_1();
}
