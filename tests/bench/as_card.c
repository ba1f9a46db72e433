/* A libcuda.so.1 that passes the emulator off as a small, slow card, so that a rehearsal reaches the code that only
 * cards run: graphs, rotation, warm-up and ceilings. TEST_DRIVER is the emulator's path. Its times mean nothing:
 * they are the emulator's times TEST_CLOCK_FACTOR. A test in the same process may replace any call with its own. */
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static PFN_cuDeviceGetName_v2000 real_name;
static PFN_cuDeviceGetAttribute_v2000 real_attribute;
static PFN_cuEventElapsedTime_v2000 real_elapsed;

static CUresult name(char* text, int size, CUdevice device) {
  const CUresult result = real_name(text, size, device);
  if (result == CUDA_SUCCESS) *strstr(text, " (emulated)") = '\0';
  return result;
}

static CUresult attribute(int* value, CUdevice_attribute which, CUdevice device) {
  const CUresult result = real_attribute(value, which, device);
  if (which == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) *value = 1 << 14;
  return result;
}

static CUresult memory(size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = *total_bytes = 128 << 20;
  return CUDA_SUCCESS;
}

/* Warming up then takes few launches, and a small GEMM is still short enough to be replayed from a graph. */
static CUresult elapsed(float* milliseconds, CUevent start, CUevent stop) {
  const CUresult result = real_elapsed(milliseconds, start, stop);
  const char* factor = getenv("TEST_CLOCK_FACTOR");
  *milliseconds *= factor != NULL ? strtof(factor, NULL) : 600;
  return result;
}

static struct {
  const char* symbol;
  void* function;
} replacements[64];
static int replaced;

/* Call it before the library first uses the driver. The latest replacement of a symbol counts. */
void as_card_replace(const char* symbol, void* function) {
  replacements[replaced].symbol = strdup(symbol);
  replacements[replaced++].function = function;
}

CUresult cuGetProcAddress_v2(const char* symbol, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  const PFN_cuGetProcAddress_v12000 find = dlsym(dlopen(getenv("TEST_DRIVER"), RTLD_NOW), "cuGetProcAddress_v2");
  const CUresult result = find(symbol, function, version, flags, status);
  if (strcmp(symbol, "cuDeviceGetName") == 0) real_name = *function, *function = name;
  if (strcmp(symbol, "cuDeviceGetAttribute") == 0) real_attribute = *function, *function = attribute;
  if (strcmp(symbol, "cuEventElapsedTime") == 0) real_elapsed = *function, *function = elapsed;
  if (strcmp(symbol, "cuMemGetInfo") == 0) *function = memory;
  for (int index = 0; index < replaced; ++index) {
    if (strcmp(symbol, replacements[index].symbol) == 0) *function = replacements[index].function;
  }
  return result;
}

/* NVRTC asks for this, and crashes if it is missing. */
CUresult cuGetExportTable(const void** table, const CUuuid* id) {
  (void)table, (void)id;
  return CUDA_ERROR_NOT_SUPPORTED;
}
