/* What the C interface does with bad input, and all that it answers with no driver. Prints what fails. */
#include <gemmtune/gemmtune.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "expect.h"

#define WITH(change) (problem = good, operands = pointers, change, gemmtune_gemm(context, &problem, &operands, NULL))

static void problems(gemmtune_context* context) {
  gemmtune_problem good = GEMMTUNE_PROBLEM_INIT, problem;
  gemmtune_operands pointers = GEMMTUNE_OPERANDS_INIT, operands;
  gemmtune_plan* plan = (gemmtune_plan*)&good;
  struct {
    gemmtune_problem known;
    int64_t later;
  } newer;
  good.order = GEMMTUNE_ORDER_ROW_MAJOR;
  good.m = 8, good.n = 16, good.k = 128;
  good.type_a = GEMMTUNE_TYPE_F16;
  pointers.a = (void*)0x100000, pointers.b = (void*)0x200000, pointers.d = (void*)0x300000;

  REFUSED(WITH((void)0), NO_DRIVER, "driver");
  INVALID(WITH(problem.m = -1), "m is -1");
  INVALID(WITH(problem.lda = 96), "lda is 96, but A has rows of 128");
  INVALID(WITH(problem.type_a = 99), "type_a is 99");
  INVALID(WITH(problem.layout = 4), "layout is 4");
  INVALID(WITH(problem.order = 0), "order is 0");
  INVALID(WITH(problem.size = 0), "problem->size is 0");
  INVALID(WITH(operands.size = 8), "operands->size is 8");
  INVALID(WITH(operands.b = NULL), "b is NULL");
  INVALID(WITH(operands.workspace_bytes = -1), "workspace_bytes is -1");
  REFUSED(WITH(problem.type_b = GEMMTUNE_TYPE_I8), NOT_SUPPORTED, "Supported");
  EXPECT(WITH((problem.n = 0, operands.d = NULL)) == GEMMTUNE_OK);
  INVALID(gemmtune_gemm(NULL, &good, &pointers, NULL), "context is NULL");
  INVALID(gemmtune_gemm(context, NULL, &pointers, NULL), "problem is NULL");
  INVALID(gemmtune_plan_run(NULL, &pointers, NULL), "plan is NULL");
  INVALID(gemmtune_plan_create_variant(context, &good, "generic tile_m", &plan), "NAME=INTEGER");
  EXPECT(plan == NULL);

  newer.known = good;
  newer.known.size = sizeof newer;
  newer.known.batch = newer.later = 0;
  EXPECT(gemmtune_gemm(context, &newer.known, &pointers, NULL) == GEMMTUNE_OK);
  INVALID(gemmtune_tune(context, &newer.known, NULL), "must be at least 1");
  newer.later = 1;
  INVALID(gemmtune_gemm(context, &newer.known, &pointers, NULL), "nonzero field");
}

static void blas(gemmtune_context* context) {
  const int32_t col = GEMMTUNE_ORDER_COL_MAJOR, no = GEMMTUNE_NO_TRANS;
  INVALID(gemmtune_sgemm(context, col, 'n', no, 2, 2, 2, 1, NULL, 2, NULL, 2, 0, NULL, 2, NULL), "trans_a is 110");
  INVALID(gemmtune_sgemm(context, col, no, no, 0, 0, 0, 1, NULL, 1, NULL, 0, 0, NULL, 1, NULL), "ldb is 0");
  INVALID(gemmtune_dgemm(context, col, no, no, 3, 2, 2, 1, NULL, 3, NULL, 2, 0, NULL, 2, NULL), "ldc is 2");
  INVALID(gemmtune_dgemm(context, col, no, no, 2, 2, 2, 1, NULL, 2, NULL, 2, 0, NULL, 2, NULL), "c is NULL");
  EXPECT(gemmtune_dgemm(context, col, no, no, 2, 2, 2, 0, NULL, 2, NULL, 2, 1, NULL, 2, NULL) == GEMMTUNE_OK);
}

static void options(void) {
  const gemmtune_options none = GEMMTUNE_OPTIONS_INIT;
  gemmtune_options given;
  gemmtune_context* context = NULL;
#define CREATED(change) (given = none, change, gemmtune_context_create(&given, &context))
  INVALID(CREATED(given.device = "h900"), "\"h900\", but must be one of a100-sxm-80");
  INVALID(CREATED(given.on_miss = 7), "on_miss is 7");
  INVALID(CREATED(given.budget_ms = -5), "is -5");
  INVALID(CREATED(given.log = "loud"), "\"loud\"");
  INVALID(gemmtune_context_create(NULL, NULL), "context is NULL");
}

static void byte_sizes(void) {
  int64_t bytes = 0;
  EXPECT(gemmtune_bytes_parse("32MiB", &bytes) == GEMMTUNE_OK && bytes == 33554432);
  EXPECT(gemmtune_bytes_parse("32M", &bytes) == GEMMTUNE_OK && bytes == 33554432);
  EXPECT(gemmtune_bytes_parse("1.5 MB", &bytes) == GEMMTUNE_OK && bytes == 1500000);
  INVALID(gemmtune_bytes_parse("32 MiBs", &bytes), "text is \"32 MiBs\"");
  INVALID(gemmtune_bytes_parse(NULL, &bytes), "text is NULL");
  INVALID(gemmtune_bytes_parse("1", NULL), "bytes is NULL");
}

static void devices(void) {
  gemmtune_device hopper = GEMMTUNE_DEVICE_INIT, ampere = GEMMTUNE_DEVICE_INIT, older = GEMMTUNE_DEVICE_INIT;
  const int32_t sizes[] = {0, 1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4, 0};
  EXPECT(gemmtune_device_lookup("h100-sxm", &hopper) == GEMMTUNE_OK && hopper.sms == 132 && hopper.l2_mb == 50);
  EXPECT(strcmp(hopper.arch, "sm_90a") == 0 && hopper.smem_per_block_kb == 227 && strstr(hopper.native, "wgmma.fp8"));
  EXPECT(gemmtune_device_lookup("a100-sxm-80", &ampere) == GEMMTUNE_OK);
  EXPECT(gemmtune_device_is_native(&hopper, GEMMTUNE_TYPE_E4M3, 0) &&
         !gemmtune_device_is_native(&ampere, GEMMTUNE_TYPE_E4M3, 0));
  EXPECT(gemmtune_device_is_native(&ampere, GEMMTUNE_TYPE_F32, GEMMTUNE_COMPUTE_TF32));
  EXPECT(!gemmtune_device_is_native(&ampere, GEMMTUNE_TYPE_F32, 0) && !gemmtune_device_is_native(NULL, 3, 0));
  REFUSED(gemmtune_device_probe(0, &ampere), NO_DRIVER, "driver");

  older.size = offsetof(gemmtune_device, sms);
  older.sms = -1;
  EXPECT(gemmtune_device_lookup("l4", &older) == GEMMTUNE_OK && older.capability_minor == 9 && older.sms == -1);
  EXPECT(older.size == offsetof(gemmtune_device, sms));

  for (int type = -1; type <= 13; ++type) EXPECT(gemmtune_tensor_map_type_bytes(type) == sizes[type + 1]);
  for (int layout = -1; layout <= 4; ++layout) {
    EXPECT(gemmtune_layout_is_tensor_core_native(GEMMTUNE_ORDER_ROW_MAJOR, layout) == (layout == GEMMTUNE_LAYOUT_NT));
    EXPECT(gemmtune_layout_is_tensor_core_native(GEMMTUNE_ORDER_COL_MAJOR, layout) == (layout == GEMMTUNE_LAYOUT_TN));
  }
  EXPECT(gemmtune_layout_in_other_order(GEMMTUNE_LAYOUT_NT) == GEMMTUNE_LAYOUT_TN && !gemmtune_layout_name(4));
  EXPECT(strcmp(gemmtune_status_name(GEMMTUNE_ERROR_INTERNAL), "internal") == 0);
}

static int32_t stop(void* calls, const char* stage, int64_t done, int64_t total) {
  return *(int*)calls += strcmp(stage, "compile") == 0 && done <= total;
}

static void prediction(void) {
  gemmtune_options given = GEMMTUNE_OPTIONS_INIT;
  gemmtune_problem problem = GEMMTUNE_PROBLEM_INIT;
  gemmtune_context* context = NULL;
  gemmtune_plan* plan = NULL;
  char* json = NULL;
  int calls = 0;
  given.device = "h100-sxm";
  given.progress = stop;
  given.progress_data = &calls;
  problem.order = GEMMTUNE_ORDER_COL_MAJOR;
  problem.layout = GEMMTUNE_LAYOUT_TN;
  problem.m = 4096, problem.n = 512, problem.k = 1024;
  problem.type_a = GEMMTUNE_TYPE_BF16;
  EXPECT(gemmtune_context_create(&given, &context) == GEMMTUNE_OK);
  EXPECT(gemmtune_candidates(context, &problem, 3, &json) == GEMMTUNE_OK && strstr(json, "\"m\":512") &&
         strstr(json, "wgmma.bf16"));
  gemmtune_string_free(json);
  INVALID(gemmtune_plan_create(context, &problem, &plan), "only predicts");
  REFUSED(gemmtune_tune(context, &problem, &json), CANCELLED, "progress");
  EXPECT(calls == 1 && json == NULL);
  gemmtune_context_destroy(context);
}

int main(void) {
  gemmtune_context* context = NULL;
  EXPECT(gemmtune_context_create(NULL, &context) == GEMMTUNE_OK);
  problems(context);
  blas(context);
  options();
  byte_sizes();
  devices();
  prediction();
  gemmtune_context_destroy(context);
  return failures != 0;
}
