/* A program written against release 0.1, which calls every function of it. Never edit it: it must keep working. */
#include <gemmtune/gemmtune.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(int holds, const char* claim) {
  if (holds) return;
  fprintf(stderr, "not true: %s\n%s\n", claim, gemmtune_last_error());
  exit(1);
}

#define EXPECT(claim) expect(claim, #claim)
#define OK(call) expect((call) == GEMMTUNE_OK, #call)

static gemmtune_context* context;
static char* json;

static int json_has(const char* text) {
  const int found = strstr(json, text) != NULL;
  gemmtune_string_free(json);
  return found;
}

static void* on_gpu(const void* values, int64_t bytes) {
  void* pointer = NULL;
  OK(gemmtune_memory_alloc(context, bytes, &pointer));
  OK(gemmtune_memory_upload(context, pointer, values, bytes, NULL));
  return pointer;
}

static int holds(const void* pointer, float first, float second, float third, float fourth) {
  float found[4];
  OK(gemmtune_memory_download(context, found, pointer, sizeof found, NULL));
  return found[0] == first && found[1] == second && found[2] == third && found[3] == fourth;
}

static int32_t count_steps(void* steps, const char* stage, int64_t done, int64_t total) {
  EXPECT(stage[0] != '\0' && done <= total);
  ++*(int*)steps;
  return 0;
}

/* The product of the two is {4, 5, 10, 11}. */
static const float a_values[] = {1, 2, 3, 4, 5, 6}, b_values[] = {1, 0, 0, 1, 1, 1};

static gemmtune_problem small_problem(void) {
  gemmtune_problem problem = GEMMTUNE_PROBLEM_INIT;
  problem.order = GEMMTUNE_ORDER_ROW_MAJOR;
  problem.layout = GEMMTUNE_LAYOUT_NN;
  problem.m = 2, problem.n = 2, problem.k = 3;
  problem.type_a = GEMMTUNE_TYPE_F32;
  return problem;
}

static void multiply(void) {
  const float ones[] = {1, 1, 1, 1}, bias_values[] = {-20, 1};
  void *a = on_gpu(a_values, sizeof a_values), *b = on_gpu(b_values, sizeof b_values);
  void *d = on_gpu(ones, sizeof ones), *bias = on_gpu(bias_values, sizeof bias_values);
  gemmtune_problem problem = small_problem();
  gemmtune_operands operands = GEMMTUNE_OPERANDS_INIT;
  operands.a = a, operands.b = b, operands.d = d, operands.bias = bias;
  problem.alpha = 2, problem.beta = 3;
  problem.bias = GEMMTUNE_BIAS_PER_COLUMN;
  problem.activation = GEMMTUNE_ACTIVATION_RELU;
  OK(gemmtune_gemm(context, &problem, &operands, NULL));
  EXPECT(holds(d, 0, 14, 3, 26));

  OK(gemmtune_sgemm(context, GEMMTUNE_ORDER_COL_MAJOR, GEMMTUNE_TRANS, GEMMTUNE_CONJ_TRANS, 2, 2, 3, 1, a, 3, b, 2, 0,
                    d, 2, NULL));
  EXPECT(holds(d, 4, 10, 5, 11));

  gemmtune_plan *chosen = NULL, *forced = NULL;
  int64_t workspace_bytes = -1;
  problem = small_problem();
  OK(gemmtune_plan_create(context, &problem, &chosen));
  OK(gemmtune_plan_workspace_bytes(chosen, &workspace_bytes));
  OK(gemmtune_plan_run(chosen, &operands, NULL));
  EXPECT(workspace_bytes >= 0 && holds(d, 4, 5, 10, 11));
  problem.alpha = -1;
  OK(gemmtune_plan_create_variant(context, &problem, "generic", &forced));
  OK(gemmtune_plan_run(forced, &operands, NULL));
  OK(gemmtune_plan_json(forced, &json));
  EXPECT(json_has("\"generic\"") && holds(d, -4, -5, -10, -11));
  gemmtune_plan_destroy(chosen);
  gemmtune_plan_destroy(forced);

  problem.lda = 2;
  EXPECT(gemmtune_gemm(context, &problem, &operands, NULL) == GEMMTUNE_ERROR_INVALID_ARGUMENT);
  EXPECT(strstr(gemmtune_last_error(), "lda") != NULL);
  OK(gemmtune_memory_free(context, a));
  OK(gemmtune_memory_free(context, b));
  OK(gemmtune_memory_free(context, d));
  OK(gemmtune_memory_free(context, bias));
}

static void use_streams(void) {
  double values[] = {3, 0, 5, 0, 7};
  double* gpu = on_gpu(values, sizeof values);
  void *const per_thread = (void*)2, *event = NULL;
  int32_t ordinal = -1, capturing = 1, done = 0;
  OK(gemmtune_memory_ordinal(context, gpu, &ordinal));
  OK(gemmtune_gpu_push(context, ordinal));
  OK(gemmtune_stream_wait(context, per_thread, NULL));
  OK(gemmtune_stream_is_capturing(context, per_thread, &capturing));
  OK(gemmtune_dgemm(context, GEMMTUNE_ORDER_ROW_MAJOR, GEMMTUNE_NO_TRANS, GEMMTUNE_NO_TRANS, 1, 1, 1, 2, gpu, 1,
                    gpu + 2, 1, 1, gpu + 4, 1, per_thread));
  OK(gemmtune_event_record(context, per_thread, &event));
  OK(gemmtune_stream_synchronize(context, per_thread));
  OK(gemmtune_event_query(context, event, &done));
  OK(gemmtune_event_destroy(context, event));
  OK(gemmtune_gpu_pop(context));
  OK(gemmtune_memory_download(context, values, gpu, sizeof values, NULL));
  EXPECT(ordinal == 0 && !capturing && done && values[4] == 37);
  OK(gemmtune_memory_free(context, gpu));
}

static void tune(const int* steps) {
  const gemmtune_problem problem = small_problem();
  OK(gemmtune_candidates(context, &problem, 2, &json));
  EXPECT(json_has("\"candidates\""));
  OK(gemmtune_tune(context, &problem, &json));
  EXPECT(json_has("\"time_us\"") && *steps > 0);
  OK(gemmtune_frontier(context, &problem, &json));
  EXPECT(json_has("\"relative_time\""));
  OK(gemmtune_context_flush(context));

  /* A later release's longer struct must not spill into what follows this one. */
  struct {
    gemmtune_stats stats;
    int64_t after;
  } counts = {GEMMTUNE_STATS_INIT, -7};
  OK(gemmtune_context_stats(context, &counts.stats));
  EXPECT(counts.stats.launches == 5 && counts.stats.timed > 0 && counts.stats.unsaved == 0 && counts.after == -7);
}

static void describe_devices(void) {
  struct {
    gemmtune_device device;
    int64_t after;
  } card = {GEMMTUNE_DEVICE_INIT, -7};
  OK(gemmtune_device_probe(0, &card.device));
  EXPECT(card.device.emulated && card.device.capability_major == 9 && card.after == -7);
  OK(gemmtune_device_lookup("a100-sxm-80", &card.device));
  EXPECT(card.device.sms == 108 && strcmp(card.device.arch, "sm_80") == 0 && card.device.peaks.f16 == 312);
  EXPECT(gemmtune_device_is_native(&card.device, GEMMTUNE_TYPE_F32, GEMMTUNE_COMPUTE_TF32));
  EXPECT(!gemmtune_device_is_native(&card.device, GEMMTUNE_TYPE_E4M3, GEMMTUNE_COMPUTE_DEFAULT));
  OK(gemmtune_device_json("b200", 0, &json));
  EXPECT(json_has("tcgen05"));
  OK(gemmtune_registry_json(&json));
  EXPECT(json_has("\"rtx-4090\""));
  EXPECT(gemmtune_tensor_map_type_bytes(8) == 8);
  EXPECT(gemmtune_layout_is_tensor_core_native(GEMMTUNE_ORDER_COL_MAJOR, GEMMTUNE_LAYOUT_TN));
  EXPECT(strcmp(gemmtune_layout_name(gemmtune_layout_in_other_order(GEMMTUNE_LAYOUT_NT)), "tn") == 0);
}

static void pack(void) {
  const float line[16] = {6, -3, 0.5F};
  unsigned char values[8], scales[512];
  int64_t bytes = 0;
  float tensor_scale = 0;
  OK(gemmtune_nvfp4_scales_bytes(1, 16, &bytes));
  EXPECT(bytes == (int64_t)sizeof scales);
  OK(gemmtune_nvfp4_pack(GEMMTUNE_TYPE_F32, line, 1, 16, 16, 1, 1, values, scales, &tensor_scale));
  EXPECT(values[0] == 0xd7 && values[1] == 0x01 && scales[0] == 0x38 && tensor_scale == 1);
}

int main(void) {
  gemmtune_options options = GEMMTUNE_OPTIONS_INIT;
  int steps = 0;
  options.on_miss = GEMMTUNE_ON_MISS_PREDICT;
  options.effort = GEMMTUNE_EFFORT_QUICK;
  options.budget_ms = 1;
  options.cublaslt = GEMMTUNE_SWITCH_OFF;
  options.progress = count_steps, options.progress_data = &steps;
  OK(gemmtune_context_create(&options, &context));
  multiply();
  use_streams();
  tune(&steps);
  gemmtune_context_destroy(context);
  describe_devices();
  pack();
  EXPECT(strcmp(gemmtune_status_name(GEMMTUNE_ERROR_MISS), "miss") == 0);
  printf("works with gemmtune %s\n", gemmtune_version());
  return 0;
}
