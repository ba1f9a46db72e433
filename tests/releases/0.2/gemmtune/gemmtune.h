/* gemmtune: D = activation(alpha * op(A) op(B) + beta * C + bias) with the fastest kernel for this problem and GPU.
 *
 * Plain C99; no CUDA header is needed. The driver, NVRTC and cuBLASLt are opened on first use.
 *
 * Errors.   A call that can fail returns a status, and gemmtune_last_error() says why. Later releases may add statuses.
 *           The library never exits or prints unasked. It aborts only if malloc fails while JSON is being freed.
 * Threads.  Every function may be called from any thread, on shared contexts and plans, except that a handle must not
 *           be in use while it is destroyed.
 * Structs.  Each begins with its size; start from its _INIT macro. Later releases only append fields, and zero in a new
 *           field keeps the old behaviour. An input with a nonzero field that this release does not know is refused.
 *           An output is filled only as far as its size.
 * Faults.   A kernel that traps ends its CUDA context, and with it the process's use of the GPU. Only the worker
 *           processes of gemmtune_tune_workload outlive that, so use it when the process must not be put at risk.
 */
#ifndef GEMMTUNE_GEMMTUNE_H
#define GEMMTUNE_GEMMTUNE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GEMMTUNE_API __attribute__((visibility("default")))

/* Of this header. gemmtune_version() gives the library's, which may be later. */
#define GEMMTUNE_VERSION_MAJOR 0
#define GEMMTUNE_VERSION_MINOR 2
#define GEMMTUNE_VERSION_PATCH 0

/* ---- Numbers ---- */

typedef int32_t gemmtune_status;
enum {
  GEMMTUNE_OK = 0,
  GEMMTUNE_ERROR_INVALID_ARGUMENT = 1,
  GEMMTUNE_ERROR_NOT_SUPPORTED = 2, /* well formed, but no kernel computes it */
  GEMMTUNE_ERROR_NO_DRIVER = 3,     /* no usable libcuda.so.1, or no GPU */
  GEMMTUNE_ERROR_NO_COMPILER = 4,   /* a kernel must be compiled, and there is no NVRTC */
  GEMMTUNE_ERROR_COMPILE = 5,
  GEMMTUNE_ERROR_DEVICE = 6, /* a driver call or a kernel failed */
  GEMMTUNE_ERROR_OUT_OF_MEMORY = 7,
  GEMMTUNE_ERROR_DATABASE = 8,
  GEMMTUNE_ERROR_MISS = 9, /* no record, and the miss policy has nothing else to run */
  GEMMTUNE_ERROR_CANCELLED = 10,
  GEMMTUNE_ERROR_INTERNAL = 11
};

enum { GEMMTUNE_ORDER_ROW_MAJOR = 101, GEMMTUNE_ORDER_COL_MAJOR = 102 }; /* CBLAS's numbers */
enum { GEMMTUNE_NO_TRANS = 111, GEMMTUNE_TRANS = 112, GEMMTUNE_CONJ_TRANS = 113 };

/* Whether A and B are transposed, as in BLAS. Row-major NT and column-major TN are contiguous along K. */
enum { GEMMTUNE_LAYOUT_NN = 0, GEMMTUNE_LAYOUT_NT = 1, GEMMTUNE_LAYOUT_TN = 2, GEMMTUNE_LAYOUT_TT = 3 };

enum {
  GEMMTUNE_TYPE_DEFAULT = 0,
  GEMMTUNE_TYPE_F64 = 1,
  GEMMTUNE_TYPE_F32 = 2,
  GEMMTUNE_TYPE_F16 = 3,
  GEMMTUNE_TYPE_BF16 = 4,
  GEMMTUNE_TYPE_E4M3 = 5,
  GEMMTUNE_TYPE_E5M2 = 6,
  GEMMTUNE_TYPE_NVFP4 = 7, /* A and B only; see gemmtune_nvfp4_pack */
  GEMMTUNE_TYPE_I8 = 8,
  GEMMTUNE_TYPE_U8 = 9,
  GEMMTUNE_TYPE_I32 = 10,
  GEMMTUNE_TYPE_U32 = 11,
  GEMMTUNE_TYPE_C64 = 12,   /* complex: the real part and then the imaginary one, each an f32 */
  GEMMTUNE_TYPE_C128 = 13,  /* the same in f64 */
  GEMMTUNE_TYPE_MXFP4 = 14, /* A and B only; see gemmtune_mx_pack */
  GEMMTUNE_TYPE_MXFP8 = 15,
  GEMMTUNE_TYPE_E8M0 = 16, /* scales only: byte b is 2^(b - 127) */
  /* B only, with an f16 or bf16 A: weights from gemmtune_weights_pack, named by the type of their codes. */
  GEMMTUNE_TYPE_PACKED_INT4 = 17,
  GEMMTUNE_TYPE_PACKED_INT8 = 18,
  GEMMTUNE_TYPE_PACKED_FP4 = 19, /* e2m1, as in MXFP4 and NVFP4 checkpoints */
  GEMMTUNE_TYPE_PACKED_FP8 = 20  /* e4m3 */
};

/* The least precision that the caller accepts. The default is f64 for f64 and c128, i32 for integers, otherwise f32. */
enum {
  GEMMTUNE_COMPUTE_DEFAULT = 0,
  GEMMTUNE_COMPUTE_F16 = 1,
  GEMMTUNE_COMPUTE_F32 = 4,
  GEMMTUNE_COMPUTE_F64 = 16,
  GEMMTUNE_COMPUTE_U8 = 64,
  GEMMTUNE_COMPUTE_U32 = 128,
  GEMMTUNE_COMPUTE_I8 = 256,
  GEMMTUNE_COMPUTE_I32 = 512,
  GEMMTUNE_COMPUTE_BF16 = 1024,
  GEMMTUNE_COMPUTE_TF32 = 4096,
  GEMMTUNE_COMPUTE_TF32X3 = 8192
};

/* What one f32 scale of an 8-bit operand covers. A line is a row of op(A) or a column of op(B). */
enum {
  GEMMTUNE_SCALE_NONE = 0,
  GEMMTUNE_SCALE_TENSOR = 1,
  GEMMTUNE_SCALE_VECTOR = 2,        /* one line */
  GEMMTUNE_SCALE_BLOCK_1X128 = 3,   /* 128 values along K of one line */
  GEMMTUNE_SCALE_BLOCK_128X128 = 4, /* 128 values along K of 128 lines */
  GEMMTUNE_SCALE_BLOCK_1X16 = 5,    /* the e4m3 scales of nvfp4, which always has them: NONE means this too */
  GEMMTUNE_SCALE_BLOCK_1X32 = 6     /* likewise the e8m0 scales of mxfp4 and mxfp8 */
};

enum {
  GEMMTUNE_BIAS_NONE = 0,
  GEMMTUNE_BIAS_PER_ROW = 1,   /* m values */
  GEMMTUNE_BIAS_PER_COLUMN = 2 /* n values, as in a linear layer */
};

enum {
  GEMMTUNE_ACTIVATION_NONE = 0,
  GEMMTUNE_ACTIVATION_RELU = 1,
  GEMMTUNE_ACTIVATION_GELU = 2, /* with erf */
  GEMMTUNE_ACTIVATION_GELU_TANH = 3,
  GEMMTUNE_ACTIVATION_SILU = 4
};

/* A gate joins the product's n columns in pairs, g and u, after the bias. D then has n / 2 columns. */
enum {
  GEMMTUNE_GATE_NONE = 0,
  GEMMTUNE_GATE_SWIGLU = 1,     /* silu(g) * u */
  GEMMTUNE_GATE_GEGLU = 2,      /* gelu(g) * u, with erf */
  GEMMTUNE_GATE_GEGLU_TANH = 3, /* the same with tanh */
  GEMMTUNE_GATE_GPT_OSS = 4     /* g * sigmoid(1.702 g) * (u + 1), with g cut to at most 7 and u to within -7 and 7 */
};

enum {
  GEMMTUNE_GATE_ORDER_HALVES = 0,     /* g is in the first half of the columns, and u in the second */
  GEMMTUNE_GATE_ORDER_INTERLEAVED = 1 /* g is in the even columns, and u in the odd ones */
};

/* How a grouped GEMM is cut into products whose sizes are known only on the device. */
enum {
  GEMMTUNE_GROUPING_NONE = 0,
  GEMMTUNE_GROUPING_M = 1,      /* the groups share out the m rows of one A, C and D, and each has its own B */
  GEMMTUNE_GROUPING_MASKED = 2, /* each has its own A, B, C and D, and uses the first of their m rows */
  GEMMTUNE_GROUPING_K = 3       /* the groups share out the k of one A and B, and each has its own C and D */
};

/* What a call does when no record serves its problem. */
enum {
  GEMMTUNE_ON_MISS_DEFAULT = 0,
  GEMMTUNE_ON_MISS_TUNE = 1,
  GEMMTUNE_ON_MISS_PREDICT = 2,   /* take the cost model's first pick */
  GEMMTUNE_ON_MISS_REQUIRE = 3,   /* fail with GEMMTUNE_ERROR_MISS */
  GEMMTUNE_ON_MISS_FALLBACK = 4,  /* never compile, tune or wait: run cuBLASLt's default pick, or a stored binary */
  GEMMTUNE_ON_MISS_BACKGROUND = 5 /* the same, while another process tunes the miss for later calls */
};

enum {
  GEMMTUNE_EFFORT_DEFAULT = 0,
  GEMMTUNE_EFFORT_QUICK = 1,
  GEMMTUNE_EFFORT_NORMAL = 2,
  GEMMTUNE_EFFORT_EXHAUSTIVE = 3
};

enum { GEMMTUNE_SWITCH_DEFAULT = 0, GEMMTUNE_SWITCH_ON = 1, GEMMTUNE_SWITCH_OFF = 2 };

/* ---- Library ---- */

/* Such as "0.2.0". */
GEMMTUNE_API const char* gemmtune_version(void);
/* Why this thread's latest failing call failed. Valid until the thread's next failing call; never NULL. */
GEMMTUNE_API const char* gemmtune_last_error(void);
/* Such as "invalid_argument"; "unknown" for a number that is no status. */
GEMMTUNE_API const char* gemmtune_status_name(gemmtune_status status);
/* Frees text returned through a `char** json` argument. NULL is ignored. */
GEMMTUNE_API void gemmtune_string_free(char* text);

/* ---- Contexts ---- */

/* Owns settings, the database and loaded kernels, for every GPU of the process. */
typedef struct gemmtune_context gemmtune_context;

/* Called on the tuning thread between steps. Return nonzero to stop with GEMMTUNE_ERROR_CANCELLED. */
typedef int32_t (*gemmtune_progress_callback)(void* user_data, const char* stage, int64_t done, int64_t total);

/* A field left zero takes the environment variable beside it, and failing that the default. Strings are copied. */
typedef struct gemmtune_options {
  uint64_t size;
  const char* db;          /* GEMMTUNE_DB: the database folder; $XDG_CACHE_HOME/gemmtune */
  const char* device;      /* a registry id, or a file from `gemmtune probe --json`: prepare for it with no GPU */
  const char* nvrtc;       /* GEMMTUNE_NVRTC: the library's path, or "none"; searched for */
  const char* record;      /* GEMMTUNE_RECORD: append the problems of this context to this file */
  const char* log;         /* GEMMTUNE_LOG: off, error, warn, info, debug or trace, to stderr; off */
  int32_t on_miss;         /* GEMMTUNE_ON_MISS: tune */
  int32_t effort;          /* GEMMTUNE_EFFORT: normal */
  int64_t budget_ms;       /* GEMMTUNE_BUDGET_MS: the time for tuning one problem; set by the effort */
  int64_t workspace_bytes; /* GEMMTUNE_WORKSPACE_BYTES: the most one call may need, negative for none; 256 MiB */
  int32_t cublaslt;        /* GEMMTUNE_CUBLASLT: whether cuBLASLt may be a candidate; on */
  int32_t ordinal;         /* the GPU, when no stream, pointer or current CUDA context names one */
  gemmtune_progress_callback progress;
  void* progress_data;
  const char* base_db; /* GEMMTUNE_BASE_DB: a database folder that is read under `db`, and never written */
  /* GEMMTUNE_BACKGROUND_BYTES: the most GPU memory for a background search's operands; 4 GiB */
  int64_t background_bytes;
} gemmtune_options;

/* Counts since the context was created. */
typedef struct gemmtune_stats {
  uint64_t size;
  int64_t compiled;   /* NVRTC runs */
  int64_t timed;      /* candidates timed */
  int64_t verified;   /* candidates that passed verification */
  int64_t rejected;   /* candidates that did not */
  int64_t hits;       /* calls served by a loaded plan or a stored record */
  int64_t near_hits;  /* of those, look-ups served by the record of a nearby size */
  int64_t misses;     /* look-ups that found no record */
  int64_t unverified; /* variants used unverified: under stream capture, or with no memory to verify them */
  int64_t launches;   /* GEMMs enqueued for the caller */
  int64_t unsaved;    /* records that could not be written to the database */
  int64_t fallbacks;  /* calls with no record that ran a stand-in, or that gemmtune_try_gemm left to its caller */
} gemmtune_stats;

/* `options` may be NULL. Touches neither the GPU nor the compiler. */
GEMMTUNE_API gemmtune_status gemmtune_context_create(const gemmtune_options* options, gemmtune_context** context);
/* Flushes, then frees kernels and workspace: work and graphs that use them must be finished. NULL is ignored. */
GEMMTUNE_API void gemmtune_context_destroy(gemmtune_context* context);
/* Folds the records journalled so far into the database's sorted JSON files. */
GEMMTUNE_API gemmtune_status gemmtune_context_flush(gemmtune_context* context);
GEMMTUNE_API gemmtune_status gemmtune_context_stats(gemmtune_context* context, gemmtune_stats* stats);

/* ---- GEMM ---- */

/* D is m x n, op(A) is m x k and op(B) is k x n, all stored in `order`. Sizes and strides count elements. */
typedef struct gemmtune_problem {
  uint64_t size;
  int32_t order;
  int32_t layout;
  int64_t m, n, k;
  int32_t type_a;
  int32_t type_b; /* default: type_a */
  int32_t type_c; /* default: type_d */
  int32_t type_d; /* default: type_a, but bf16 for narrower floats, and i32 for integers */
  int32_t compute;
  int32_t fast_accumulation;  /* 1 lets fp8 sums stay in the tensor core's shorter accumulator */
  double alpha;               /* 0: A and B are not read */
  double beta;                /* 0: C is not read */
  int64_t lda, ldb, ldc, ldd; /* 0: no padding; for ldc, the same as ldd */
  int64_t batch;
  int64_t stride_a, stride_b, stride_c, stride_d; /* between the batch's matrices; 0 repeats an input */
  int32_t bias;
  int32_t type_bias; /* default: type_d, but f32 for an 8-bit D */
  int32_t activation;
  int32_t scale_a, scale_b;
  int32_t scale_d; /* none or tensor: multiplies the result before it is rounded to an 8-bit D */
  /* Block scales: the steps between lines (or blocks of lines) and along K. Both 0: contiguous along K. */
  int64_t scale_a_line_stride, scale_a_k_stride, scale_b_line_stride, scale_b_k_stride;
  int64_t stride_bias, stride_scale_a, stride_scale_b; /* between the batch's vectors; 0 repeats one */
  /* For calls that see no pointers: the bytes that each pointer will be a multiple of. 0 means 16. */
  int32_t align_a, align_b, align_c, align_d;
  /* Gates and groups need row-major order. A gate goes with neither an activation nor a C. */
  int32_t gate, gate_order;
  /* With a grouping, batch is 1, and the strides step from group to group. That of a shared matrix is ignored. */
  int32_t grouping, groups;
  /* Whether rows of D that are in no group become zero: a GEMMTUNE_SWITCH. Default: on, but off when masked. */
  int32_t zero_unused_rows;
  int32_t gather;      /* 1, with GEMMTUNE_GROUPING_M: row i of the product takes row gather_indices[i] of A */
  int64_t gather_rows; /* the rows that A then has; 0 means m */
  /* The usual sum of the groups' sizes. It chooses the kernel, and never changes which elements are computed. 0 means
   * all that there is room for. */
  int64_t expected_rows;
  /* The next four fields serve the complex types, which take no bias or activation. alpha or beta counts as 0 only if
   * both its parts are. Complex types, pointer_batch and device_scalars go with neither a gate nor a grouping. */
  double alpha_imag, beta_imag;
  int32_t conjugate_a, conjugate_b; /* 1 conjugates that input, whether or not it is transposed */
  /* 1: the operands a, b, c and d are device arrays of `batch` pointers, and their four strides are ignored. The align_
   * fields then speak of those pointers in every call, and 0 means an element's size. */
  int32_t pointer_batch;
  /* 1: the kernel reads the operands alpha and beta, and this struct's are ignored. A beta of 0 still leaves C unread.
   * With an alpha of 0, A and B must be valid, but their values do not matter. */
  int32_t device_scalars;
  /* These describe a packed B as gemmtune_weights_info does, and gemmtune_weights_problem sets them. The operand b is
   * then the whole of the packed weights, aligned to 16 bytes. The order is row-major, the layout is NT or TT, and ldb
   * is 0 or k. With a grouping, the weights hold a matrix for each group. In a batch, a stride_b of n * k takes their
   * matrices in turn, and 0 repeats one. */
  int32_t packed_version; /* 0 means 1 */
  int32_t group_size;
  int32_t type_group_scale; /* default: e4m3 for fp4 in groups of 16, e8m0 for fp4 or fp8 in groups of 32, f32 for other
                               floats, and type_a for integers */
  int32_t zero_points, act_order, k_padding;
} gemmtune_problem;

/* Device pointers. One that the problem does not read may be NULL. D may be C, and may overlap nothing else. */
typedef struct gemmtune_operands {
  uint64_t size;
  const void* a;
  const void* b;
  const void* c; /* NULL: D is updated in place */
  void* d;
  const void* bias;
  const void* scale_a; /* floats; for nvfp4, mxfp4 and mxfp8, their own scales, aligned to 16 bytes */
  const void* scale_b;
  const float* scale_d;
  void* workspace; /* NULL: the context's own. Aligned to 256 bytes, and not shared by concurrent calls */
  int64_t workspace_bytes;
  const float* tensor_scale_a; /* nvfp4, mxfp4 and mxfp8 only: one factor of the whole of A. NULL means 1 */
  const float* tensor_scale_b;
  /* One number for each group: where it ends or, when masked, its size. They are clamped to ascend and to fit. */
  const int32_t* offsets;
  const int32_t* gather_indices; /* m of them, which are clamped to A's rows */
  /* With device_scalars. Each has D's type if that is f64, i32, u32 or complex, and is otherwise an f32. */
  const void* alpha;
  const void* beta;
} gemmtune_operands;

/* Enqueues the GEMM on `stream`, a CUstream or cudaStream_t (NULL is the legacy default stream), and returns. The first
 * call for a problem may block to load, compile or tune. Under stream capture it never tunes. */
GEMMTUNE_API gemmtune_status gemmtune_gemm(gemmtune_context* context, const gemmtune_problem* problem,
                                           const gemmtune_operands* operands, void* stream);

/* The same, for a caller with a GEMM of its own. Under the fallback and background policies, a miss enqueues nothing
 * and sets *launched to 0; it is still counted, recorded and tuned. After any other success, *launched is 1. */
GEMMTUNE_API gemmtune_status gemmtune_try_gemm(gemmtune_context* context, const gemmtune_problem* problem,
                                               const gemmtune_operands* operands, void* stream, int32_t* launched);

/* Which calls gemmtune_offer_gemm takes. */
enum {
  GEMMTUNE_TAKE_FASTER = 0, /* those whose verdict is GEMMTUNE_VERDICT_FASTER */
  GEMMTUNE_TAKE_ALL = 1     /* those that any record serves */
};

/* What the records say of a problem. */
enum {
  GEMMTUNE_VERDICT_NO_RECORD = 0,
  GEMMTUNE_VERDICT_UNTIMED = 1, /* a record serves it, but none timed this very problem beside cuBLASLt on this card */
  GEMMTUNE_VERDICT_NOT_FASTER = 2, /* one did, and gemmtune's kernel did not win by a clear margin */
  GEMMTUNE_VERDICT_FASTER = 3      /* it won by 5% or more, and by more than the spread of its times */
};

typedef struct gemmtune_offer {
  uint64_t size;
  int32_t launched; /* 1 or 0 */
  int32_t verdict;
  double saved_us; /* cuBLASLt's time less that of what was launched, according to the record; 0 if it is not known */
} gemmtune_offer;

/* gemmtune_try_gemm for a caller that would otherwise use cuBLAS, and wants to lose nothing. `take` says which calls to
 * take. The context's miss policy must be fallback or background. */
GEMMTUNE_API gemmtune_status gemmtune_offer_gemm(gemmtune_context* context, const gemmtune_problem* problem,
                                                 const gemmtune_operands* operands, void* stream, int32_t take,
                                                 gemmtune_offer* offer);

/* cblas_sgemm and cblas_dgemm on device pointers. As in CBLAS, a leading dimension of 0 is an error. */
GEMMTUNE_API gemmtune_status gemmtune_sgemm(gemmtune_context* context, int32_t order, int32_t trans_a, int32_t trans_b,
                                            int64_t m, int64_t n, int64_t k, float alpha, const float* a, int64_t lda,
                                            const float* b, int64_t ldb, float beta, float* c, int64_t ldc,
                                            void* stream);
GEMMTUNE_API gemmtune_status gemmtune_dgemm(gemmtune_context* context, int32_t order, int32_t trans_a, int32_t trans_b,
                                            int64_t m, int64_t n, int64_t k, double alpha, const double* a, int64_t lda,
                                            const double* b, int64_t ldb, double beta, double* c, int64_t ldc,
                                            void* stream);
/* cblas_cgemm and cblas_zgemm likewise. alpha and beta each point to a complex number on the host. */
GEMMTUNE_API gemmtune_status gemmtune_cgemm(gemmtune_context* context, int32_t order, int32_t trans_a, int32_t trans_b,
                                            int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
                                            int64_t lda, const void* b, int64_t ldb, const void* beta, void* c,
                                            int64_t ldc, void* stream);
GEMMTUNE_API gemmtune_status gemmtune_zgemm(gemmtune_context* context, int32_t order, int32_t trans_a, int32_t trans_b,
                                            int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
                                            int64_t lda, const void* b, int64_t ldb, const void* beta, void* c,
                                            int64_t ldc, void* stream);

/* ---- Quantised weights ---- */

/* One tensor of a checkpoint: row-major with no gaps, in host memory. */
typedef struct gemmtune_tensor {
  uint64_t size;
  const char* name;  /* without its layer's prefix, such as "qweight" */
  const char* dtype; /* as a safetensors file has it, such as "I32", "BF16" or "F8_E4M3" */
  const void* data;
  int64_t rank, shape[4];
  const char* layer; /* that prefix, for a config that treats layers differently; it may be NULL */
  int32_t part;      /* which of the layers that are fused along n it belongs to, counted from 0 */
  int32_t expert;    /* which expert it belongs to, counted from 1; 0 if it has no expert, or holds them all */
} gemmtune_tensor;

/* What packed weights hold. A weight is (code - zero point) * its group's scale * its line's scale. */
typedef struct gemmtune_weights_info {
  uint64_t size;
  int64_t bytes;            /* of the packed weights */
  int64_t n, k;             /* a matrix has n lines of k weights, as a linear layer's has */
  int32_t experts;          /* the number of matrices; 0 for the one matrix of a dense layer */
  int32_t version;          /* of the packed format */
  int32_t type;             /* one of the four GEMMTUNE_TYPE_PACKED_ types */
  int32_t group_size;       /* the weights of a line that share a scale: 16, 32, 64, 128, 256, or 0 for no groups */
  int32_t type_group_scale; /* f16, bf16, f32, e4m3 or e8m0 */
  int32_t zero_points;      /* 1: each group has its own. 0: it is 8 for int4, 128 for int8, and 0 for floats */
  int32_t act_order;        /* 1: the weights are sorted by group, and each call takes A's columns in that order */
  int32_t k_padding;        /* the zeros that act_order adds to a line so that its groups have one size */
} gemmtune_weights_info;

/* Packs one layer from its `count` checkpoint tensors. `quantization_config` is that object of config.json, as JSON.
 * `threads` may be 0, for one on each core. Copy the result to the GPU, or store it: every later release reads it. Free
 * it with gemmtune_weights_free. Needs no GPU. */
GEMMTUNE_API gemmtune_status gemmtune_weights_pack(const char* quantization_config, const gemmtune_tensor* tensors,
                                                   int64_t count, int32_t threads, void** packed, int64_t* bytes);
/* NULL is ignored. */
GEMMTUNE_API void gemmtune_weights_free(void* packed);
/* Reads the description that packed weights begin with. Their first 256 bytes, in host memory, are enough. */
GEMMTUNE_API gemmtune_status gemmtune_weights_describe(const void* packed, int64_t bytes, gemmtune_weights_info* info);
/* Decodes packed weights in host memory, rounding each once to f64, f32, f16 or bf16. `values` has room for n x k of
 * them for each matrix, in row-major order. */
GEMMTUNE_API gemmtune_status gemmtune_weights_unpack(const void* packed, int64_t bytes, int32_t type, void* values);
/* Makes these weights the B of `problem`. It sets the order, the layout NT, n, k, type_b, the fields that describe a
 * packed B and, for experts, `groups`. It leaves the rest as it is. */
GEMMTUNE_API gemmtune_status gemmtune_weights_problem(const gemmtune_weights_info* info, gemmtune_problem* problem);

/* ---- Mixture-of-experts ---- */

/* A routed layer. Each token's row of x goes through `topk` experts: up, a gate, and down. Its row of y is the sum of
 * their results, each times its weight. Everything is row-major, and strides count elements. */
typedef struct gemmtune_experts_layer {
  uint64_t size;
  int64_t tokens, hidden, intermediate; /* x and y are tokens x hidden; the gate gives `intermediate` columns */
  int32_t experts, topk;
  int32_t type;             /* of x, y, up and down: f16, bf16 or f32 */
  int32_t compute;          /* as in gemmtune_problem */
  int32_t gate, gate_order; /* GEMMTUNE_GATE_NONE means SwiGLU */
  /* 0: an expert's up is 2 * intermediate x hidden, and its down is hidden x intermediate. 1: it is the transpose. */
  int32_t transposed_up, transposed_down;
  int32_t up_bias, down_bias;       /* 1: each expert has one, and they follow one another with no gap */
  int32_t type_bias;                /* default: type */
  int32_t type_topk_weights;        /* f32, which is the default, or `type` */
  int64_t id_bytes;                 /* of each of topk_ids: 4 or 8; 0 means 4 */
  int64_t ldx, ldy, ld_up, ld_down; /* 0: no padding */
  int64_t stride_up, stride_down;   /* between the experts; 0: no gap */
  int64_t expected_rows;            /* how many of topk_ids usually name an expert; 0 means all */
  /* Unless it is NULL, each says that its operand is packed weights, which have no strides and are not transposed. */
  const gemmtune_weights_info *packed_up, *packed_down;
} gemmtune_experts_layer;

/* Device pointers. y and the scratch memory may overlap nothing. */
typedef struct gemmtune_experts_operands {
  uint64_t size;
  const void* x;
  const void* up;
  const void* down;
  const void* topk_ids;     /* tokens x topk signed integers. One that names no expert, such as -1, is skipped */
  const void* topk_weights; /* tokens x topk */
  const void* up_bias;
  const void* down_bias;
  void* y;
  void* scratch; /* aligned to 256 bytes, and not shared by concurrent calls */
  int64_t scratch_bytes;
} gemmtune_experts_operands;

/* The layer's two grouped GEMMs, to tune or explain. Both start from their _INIT macro. Needs no GPU. */
GEMMTUNE_API gemmtune_status gemmtune_experts_problems(const gemmtune_experts_layer* layer, gemmtune_problem* up,
                                                       gemmtune_problem* down);
/* The scratch memory that a call needs. Needs no GPU. */
GEMMTUNE_API gemmtune_status gemmtune_experts_scratch_bytes(const gemmtune_experts_layer* layer, int64_t* bytes);
/* Enqueues the layer as four kernels, and returns. It blocks and tunes only as gemmtune_gemm does. If `launched` is not
 * NULL, it is set as by gemmtune_try_gemm, and a miss of either GEMM is left to the caller in the same way. */
GEMMTUNE_API gemmtune_status gemmtune_experts(gemmtune_context* context, const gemmtune_experts_layer* layer,
                                              const gemmtune_experts_operands* operands, void* stream,
                                              int32_t* launched);

/* ---- NVFP4 ---- */

/* An nvfp4 operand is contiguous along K, and k is a multiple of 16. A byte holds two e2m1 values, the first in its low
 * half, so strides, which count values, are even. Every 16 values of a line share an e4m3 scale. The scales lie as in
 * cuBLASLt: in tiles of 128 lines by 64 values, padded with zeros. Their batch stride counts bytes. */

/* The size of one matrix's scales. Its values take lines * k / 2 bytes. */
GEMMTUNE_API gemmtune_status gemmtune_nvfp4_scales_bytes(int64_t lines, int64_t k, int64_t* bytes);
/* Quantises `lines` (rows of op(A) or columns of op(B)) of f64, f32, f16 or bf16, from either storage order. Value j of
 * line i is source[i * line_stride + j * k_stride], and must be finite. It becomes an e2m1 value times an e4m3 scale
 * times *tensor_scale, which is `given_scale` or, if that is 0, the one that fits the largest magnitude.
 * Every pointer is to host memory, and nothing is written on failure. Needs no GPU. */
GEMMTUNE_API gemmtune_status gemmtune_nvfp4_pack(int32_t type, const void* source, int64_t lines, int64_t k,
                                                 int64_t line_stride, int64_t k_stride, float given_scale, void* values,
                                                 void* scales, float* tensor_scale);

/* ---- MXFP4 and MXFP8 ---- */

/* These operands are contiguous along K, and k is a multiple of 32. mxfp4's values lie as nvfp4's do, and mxfp8's are
 * e4m3. Every 32 values of a line share an e8m0 scale. The scales lie as in cuBLASLt: in tiles of 128 lines by 128
 * values, padded with zeros. Every pointer here is to host memory. */

GEMMTUNE_API gemmtune_status gemmtune_mx_scales_bytes(int64_t lines, int64_t k, int64_t* bytes);
/* Quantises to `mx_type`, by the rule of the OCP specification. The source is as for gemmtune_nvfp4_pack. */
GEMMTUNE_API gemmtune_status gemmtune_mx_pack(int32_t mx_type, int32_t type, const void* source, int64_t lines,
                                              int64_t k, int64_t line_stride, int64_t k_stride, void* values,
                                              void* scales);
/* Lays out in tiles the lines x k / 32 scales that a checkpoint has in row-major order. */
GEMMTUNE_API gemmtune_status gemmtune_mx_tile_scales(const void* row_major, int64_t lines, int64_t k, void* scales);

/* ---- Plans ---- */

/* One problem with its kernel chosen and loaded, on the GPU of the current CUDA context. */
typedef struct gemmtune_plan gemmtune_plan;

/* Blocks to load, compile or tune. Destroy a plan before its context. */
GEMMTUNE_API gemmtune_status gemmtune_plan_create(gemmtune_context* context, const gemmtune_problem* problem,
                                                  gemmtune_plan** plan);
/* The same with a kernel of your choosing, such as "ampere tile_m=64 stages=4"; parameters left out take their
 * defaults. It is checked against the problem and compiled, but not verified, and no record is read or stored. */
GEMMTUNE_API gemmtune_status gemmtune_plan_create_variant(gemmtune_context* context, const gemmtune_problem* problem,
                                                          const char* variant, gemmtune_plan** plan);
/* Checks the pointers against the plan's alignments and enqueues the GEMM. Never waits; safe under capture. */
GEMMTUNE_API gemmtune_status gemmtune_plan_run(const gemmtune_plan* plan, const gemmtune_operands* operands,
                                               void* stream);
GEMMTUNE_API gemmtune_status gemmtune_plan_workspace_bytes(const gemmtune_plan* plan, int64_t* bytes);
/* The record behind the plan, shaped like one of gemmtune_tune's results. */
GEMMTUNE_API gemmtune_status gemmtune_plan_json(const gemmtune_plan* plan, char** json);
/* NULL is ignored. Graphs that captured the plan stay valid until the context is destroyed. */
GEMMTUNE_API void gemmtune_plan_destroy(gemmtune_plan* plan);

/* ---- Tuning ---- */

/* Finds and stores the fastest kernel, on scratch memory, unless the database already holds it. Blocks. `json`, if not
 * NULL, receives {"results": [{"problem", "origin", "variant", "time_us", ...}], "compiled", "timed", "unsaved"}. */
GEMMTUNE_API gemmtune_status gemmtune_tune(gemmtune_context* context, const gemmtune_problem* problem, char** json);
/* The same for all four layouts, unpadded. Each result also has "native" and "relative_time": to the native one,
 * or null if the two times differ in origin. */
GEMMTUNE_API gemmtune_status gemmtune_frontier(gemmtune_context* context, const gemmtune_problem* problem, char** json);
/* The cost model's shortlist, best first, within `limit` compilations (0: as tuning would). Compiles nothing.
 * {"problem", "candidates": [{"variant", "text", "instruction", "workspace_bytes", "estimate": {"time_us", ...}}]},
 * where "text" is what gemmtune_plan_create_variant reads. */
GEMMTUNE_API gemmtune_status gemmtune_candidates(gemmtune_context* context, const gemmtune_problem* problem,
                                                 int32_t limit, char** json);

/* ---- Workloads ---- */

/* A list of texts ends with NULL, and a NULL list is empty. `flags` are the command line's problem flags as NAME=VALUE,
 * such as {"dtype=f16", "out_dtype=f32", "fast_accumulation=true", NULL}. They take the same spellings and defaults. */
typedef const char* gemmtune_text;

/* Fills in `problem`, which starts from its _INIT macro, from a shape such as "16x6144x4096" and flags. */
GEMMTUNE_API gemmtune_status gemmtune_problem_parse(const char* shape, const gemmtune_text* flags,
                                                    gemmtune_problem* problem);

/* Reads a number of bytes as the flags and the environment variables do. "32MiB" and "32M" count in 1,024s, and "32MB"
 * in 1,000s. */
GEMMTUNE_API gemmtune_status gemmtune_bytes_parse(const char* text, int64_t* bytes);

/* The inputs of `gemmtune tune`, and how to read them. */
typedef struct gemmtune_workload {
  uint64_t size;
  const gemmtune_text* inputs; /* shapes, and files: lists, a model's config.json, logs and recordings */
  const gemmtune_text* flags;  /* they fill in what a file leaves out */
  const char* tokens;          /* the m of a model's layers, such as "1,16,128" or "1..8192" */
  int64_t tensor_parallel;     /* the number of GPUs that share each of a model's layers; 0 means 1 */
  int64_t unfused;             /* 1 reads a model's q, k and v, and its gate and up, as layers of their own */
  int64_t experts;             /* 1 reads a model's routed experts as the grouped GEMMs of gemmtune_experts */
  int64_t expert_parallel;     /* the same, with the experts shared out between this many GPUs */
  /* 1 multiplies a model's quantised weights by 16-bit activations, whatever its checkpoint does. */
  int64_t weight_only;
} gemmtune_workload;

/* The other flags of `gemmtune tune`, apart from the settings, which are the context's. Zero is each one's default. */
typedef struct gemmtune_tune_options {
  uint64_t size;
  int32_t force;           /* 1 searches again for problems that the database holds */
  int32_t one_gpu;         /* 1 uses only the context's ordinal, and not every GPU of that model */
  const char* shard;       /* "I/N" tunes one of N equal parts */
  int64_t total_budget_ms; /* for the whole run, shared out by each problem's count times its time */
  int64_t hang_timeout_s;  /* a worker that is silent for this long is replaced; 300 */
} gemmtune_tune_options;

/* The flags that state a problem, as `flags` takes them: {"flags": {NAME: what it means, ...}}. */
GEMMTUNE_API gemmtune_status gemmtune_problem_flags_json(char** json);
/* What `gemmtune workload --json` prints: {"problems", "imported", "unsupported", "unreadable", "skipped", "notes"}. */
GEMMTUNE_API gemmtune_status gemmtune_workload_json(const gemmtune_workload* workload, char** json);
/* Does what `gemmtune tune` does, timing in worker processes that outlive a faulting kernel. Blocks. `options` may be
 * NULL. `json`, if not NULL, receives what that command prints: {"results", "errors", "remaining", "compiled", ...}.
 * If problems fail, the others are still stored, and the status is the first one's. `json` is set even then, so always
 * free it. A plan that the context has already loaded keeps its kernel. */
GEMMTUNE_API gemmtune_status gemmtune_tune_workload(gemmtune_context* context, const gemmtune_workload* workload,
                                                    const gemmtune_tune_options* options, char** json);

/* ---- Explaining ---- */

typedef struct gemmtune_explain_options {
  uint64_t size;
  const char* variant; /* explain this one, as for gemmtune_plan_create_variant, whatever a call would run */
  int64_t candidates;  /* how many of the cost model's best to list; 0 means 5, and a negative number none */
  int32_t source, ptx; /* 1 adds that text to each of the steps */
} gemmtune_explain_options;

/* The variant that a call would run under the context's miss policy or, if it would search, the cost model's first
 * pick. Gives what `gemmtune explain --json` prints: {"variant", "basis", "why", "record", "steps", "candidates", ...}.
 * Tunes nothing and stores no record, but blocks to compile a variant that is not stored. `options` may be NULL. */
GEMMTUNE_API gemmtune_status gemmtune_explain(gemmtune_context* context, const gemmtune_problem* problem,
                                              const gemmtune_explain_options* options, char** json);

/* ---- The database ---- */

/* Each works on the context's folder, blocks, and gives what the `gemmtune db` command of its name prints with --json.
 * Damage in a folder, a miss or a slowdown is a finding, and the status is still GEMMTUNE_OK: look at "faults",
 * "passed" or "counts". None needs NVRTC, and only coverage without options.device needs a GPU. */

typedef struct gemmtune_coverage_options {
  uint64_t size;
  int64_t measured;   /* 1 counts only records that were measured on a card */
  const char* driver; /* such as "12.8" or "570.86.15": counts only kernels that this driver can load */
} gemmtune_coverage_options;

/* Which sound records to remove as well. */
typedef struct gemmtune_prune_options {
  uint64_t size;
  const gemmtune_workload* keep;      /* if not NULL, those that serve none of its problems */
  int32_t predicted, emulated, stale; /* 1 for those of that kind */
  int32_t dry_run;                    /* 1 only counts what would be removed */
} gemmtune_prune_options;

/* The records of the card `device`, or of every card if that is NULL. */
GEMMTUNE_API gemmtune_status gemmtune_db_list(gemmtune_context* context, const char* device, char** json);
/* Reads every record, rechecks its variant, and hashes every kernel. */
GEMMTUNE_API gemmtune_status gemmtune_db_verify(gemmtune_context* context, char** json);
/* Looks up each problem as GEMMTUNE_ON_MISS_REQUIRE would with no NVRTC. `options` may be NULL. */
GEMMTUNE_API gemmtune_status gemmtune_db_coverage(gemmtune_context* context, const gemmtune_workload* workload,
                                                  const gemmtune_coverage_options* options, char** json);
/* Compares an older folder with the context's. A time that has moved by no more than the threshold is the same. */
GEMMTUNE_API gemmtune_status gemmtune_db_diff(gemmtune_context* context, const char* old_db, double threshold_percent,
                                              char** json);
/* Adds the records and kernels of `sources`, a list of folders that ends with NULL. */
GEMMTUNE_API gemmtune_status gemmtune_db_merge(gemmtune_context* context, const char* const* sources, char** json);
/* Removes unreadable records, and kernels that are damaged or that no record names. `options` may be NULL. Nothing may
 * be tuning into the folder meanwhile. */
GEMMTUNE_API gemmtune_status gemmtune_db_prune(gemmtune_context* context, const gemmtune_prune_options* options,
                                               char** json);

/* ---- Devices ---- */

/* Dense rates in TFLOP/s (TOP/s for int8); 0 where the card lacks the format or the rate is unknown.
 * This struct never grows: the rates of later formats are appended to gemmtune_device. */
typedef struct gemmtune_rates {
  double f64, f64_tensor, f32, tf32, f16, f16_acc16, fp8, int8, fp4;
} gemmtune_rates;

/* The Device record. Strings belong to the library and last as long as it is loaded; lists are comma-separated. */
typedef struct gemmtune_device {
  uint64_t size;
  const char* id;
  const char* name;
  const char* family;       /* ampere, ada, hopper, blackwell or unknown */
  const char* kernel_class; /* "class" in JSON */
  const char* arch;         /* such as sm_90a */
  const char* memory_type;
  const char* mma_family; /* mma_sync, wgmma or tcgen05 */
  const char* native;     /* instruction kinds, such as wgmma.fp8 */
  const char* usable_why;
  const char* derived; /* fields that were computed, not reported or published */
  const char* sources;
  int32_t capability_major, capability_minor;
  int32_t sms, cluster_max;
  int32_t smem_per_sm_kb, smem_per_block_kb, tmem_per_sm_kb;
  int32_t registers_per_sm, threads_per_sm;
  int32_t emulated;
  int64_t memory_bytes;
  double l2_mb, bandwidth_gbps, clock_mhz;
  double usable_fraction; /* the share of free memory that tuning may take */
  double measured_bandwidth_gbps;
  gemmtune_rates peaks, measured;
} gemmtune_device;

/* Asks the driver about a GPU, and fills in the rest from the registry. */
GEMMTUNE_API gemmtune_status gemmtune_device_probe(int32_t ordinal, gemmtune_device* device);
/* A card of the registry, such as "h100-sxm", or the one in a file from `gemmtune probe --json`. Needs no GPU. */
GEMMTUNE_API gemmtune_status gemmtune_device_lookup(const char* id, gemmtune_device* device);
/* The card that gemmtune_device_lookup finds for `id` or, if `id` is NULL, the GPU `ordinal`. */
GEMMTUNE_API gemmtune_status gemmtune_device_json(const char* id, int32_t ordinal, char** json);
/* {"devices": [...], "sources": {...}}: the whole registry. */
GEMMTUNE_API gemmtune_status gemmtune_registry_json(char** json);
/* 1 if the card's tensor cores multiply this type under this compute type, otherwise 0. */
GEMMTUNE_API int32_t gemmtune_device_is_native(const gemmtune_device* device, int32_t type, int32_t compute);
/* The bytes of one element of a CUtensorMapDataType from 0 to 12, otherwise 0. */
GEMMTUNE_API int32_t gemmtune_tensor_map_type_bytes(int32_t data_type);

/* ---- Layouts ---- */

/* 1 if A and B are both contiguous along K, otherwise 0. */
GEMMTUNE_API int32_t gemmtune_layout_is_tensor_core_native(int32_t order, int32_t layout);
/* The layout of the same call in the other order, with A and B swapped; -1 for an unknown layout. */
GEMMTUNE_API int32_t gemmtune_layout_in_other_order(int32_t layout);
/* "nn", "nt", "tn" or "tt"; NULL for an unknown layout. */
GEMMTUNE_API const char* gemmtune_layout_name(int32_t layout);

/* ---- Memory and streams, for programs with no CUDA binding of their own ---- */

/* On the GPU of the current CUDA context, or failing that the options' ordinal. */
GEMMTUNE_API gemmtune_status gemmtune_memory_alloc(gemmtune_context* context, int64_t bytes, void** pointer);
GEMMTUNE_API gemmtune_status gemmtune_memory_free(gemmtune_context* context, void* pointer);
/* Both copies follow the earlier work of `stream`, and block until they are done. */
GEMMTUNE_API gemmtune_status gemmtune_memory_upload(gemmtune_context* context, void* device, const void* host,
                                                    int64_t bytes, void* stream);
GEMMTUNE_API gemmtune_status gemmtune_memory_download(gemmtune_context* context, void* host, const void* device,
                                                      int64_t bytes, void* stream);
/* Makes later work on `stream` follow the work now on `other`. Does not block. */
GEMMTUNE_API gemmtune_status gemmtune_stream_wait(gemmtune_context* context, void* stream, void* other);
GEMMTUNE_API gemmtune_status gemmtune_stream_synchronize(gemmtune_context* context, void* stream);
GEMMTUNE_API gemmtune_status gemmtune_stream_is_capturing(gemmtune_context* context, void* stream, int32_t* capturing);
/* The GPU that holds this memory, or -1 if none can address it. */
GEMMTUNE_API gemmtune_status gemmtune_memory_ordinal(gemmtune_context* context, const void* pointer, int32_t* ordinal);
/* Makes a GPU current on this thread until the matching pop: through the current CUDA context if that is on the GPU,
 * otherwise through its primary one. */
GEMMTUNE_API gemmtune_status gemmtune_gpu_push(gemmtune_context* context, int32_t ordinal);
GEMMTUNE_API gemmtune_status gemmtune_gpu_pop(gemmtune_context* context);
/* Makes an event that is done when the work now on `stream` is. None of the three blocks. */
GEMMTUNE_API gemmtune_status gemmtune_event_record(gemmtune_context* context, void* stream, void** event);
GEMMTUNE_API gemmtune_status gemmtune_event_query(gemmtune_context* context, void* event, int32_t* done);
GEMMTUNE_API gemmtune_status gemmtune_event_destroy(gemmtune_context* context, void* event);

/* ---- Initialisers ---- */

/* clang-format off */
#ifdef __cplusplus
#define GEMMTUNE_SIZED_(type) [] { type value{}; value.size = sizeof value; return value; }()
#define GEMMTUNE_PROBLEM_INIT \
  [] { gemmtune_problem value{}; value.size = sizeof value; value.alpha = 1; value.batch = 1; return value; }()
#else
#define GEMMTUNE_SIZED_(type) {.size = sizeof(type)}
#define GEMMTUNE_PROBLEM_INIT {.size = sizeof(gemmtune_problem), .alpha = 1, .batch = 1}
#endif
/* clang-format on */
#define GEMMTUNE_OPERANDS_INIT GEMMTUNE_SIZED_(gemmtune_operands)
#define GEMMTUNE_OFFER_INIT GEMMTUNE_SIZED_(gemmtune_offer)
#define GEMMTUNE_TENSOR_INIT GEMMTUNE_SIZED_(gemmtune_tensor)
#define GEMMTUNE_WEIGHTS_INFO_INIT GEMMTUNE_SIZED_(gemmtune_weights_info)
#define GEMMTUNE_EXPERTS_LAYER_INIT GEMMTUNE_SIZED_(gemmtune_experts_layer)
#define GEMMTUNE_EXPERTS_OPERANDS_INIT GEMMTUNE_SIZED_(gemmtune_experts_operands)
#define GEMMTUNE_OPTIONS_INIT GEMMTUNE_SIZED_(gemmtune_options)
#define GEMMTUNE_STATS_INIT GEMMTUNE_SIZED_(gemmtune_stats)
#define GEMMTUNE_WORKLOAD_INIT GEMMTUNE_SIZED_(gemmtune_workload)
#define GEMMTUNE_TUNE_OPTIONS_INIT GEMMTUNE_SIZED_(gemmtune_tune_options)
#define GEMMTUNE_EXPLAIN_OPTIONS_INIT GEMMTUNE_SIZED_(gemmtune_explain_options)
#define GEMMTUNE_COVERAGE_OPTIONS_INIT GEMMTUNE_SIZED_(gemmtune_coverage_options)
#define GEMMTUNE_PRUNE_OPTIONS_INIT GEMMTUNE_SIZED_(gemmtune_prune_options)
#define GEMMTUNE_DEVICE_INIT GEMMTUNE_SIZED_(gemmtune_device)

#ifdef __cplusplus
}
#endif

#endif
