// libcuda.so.1, opened on first use. Each entry point is resolved at a fixed version, so its signature cannot drift.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

#include "base/error.hpp"

namespace gemmtune::gpu {

// A driver call that failed.
class DriverError : public Error {
 public:
  DriverError(CUresult result, const std::string& message, bool about_kernel = false);
  CUresult result() const { return result_; }
  // A kernel faulted or hung: this process can do no more on the GPU.
  bool fatal() const;
  // The driver will not load or launch one kernel, and may well take another.
  bool refuses_kernel() const;

 private:
  CUresult result_;
  bool about_kernel_;  // the call loaded, configured or launched one
};

[[noreturn]] void throw_driver_error(const char* call, CUresult result);

template <class Function>
struct DriverCall;

template <class... Parameters>
struct DriverCall<CUresult (*)(Parameters...)> {
  const char* name;
  int version;
  CUresult (*function)(Parameters...) = nullptr;

  // A function that this driver lacks gives CUDA_ERROR_NOT_FOUND.
  CUresult attempt(Parameters... arguments) const noexcept {
    return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
  }
  void operator()(Parameters... arguments) const {
    if (const CUresult result = attempt(arguments...); result != CUDA_SUCCESS) throw_driver_error(name, result);
  }
};

// The member, the driver's name, and the version whose signature cudaTypedefs.h gives it.
#define GEMMTUNE_REQUIRED_CALLS(X)                                   \
  X(init, cuInit, 2000)                                              \
  X(driver_get_version, cuDriverGetVersion, 2020)                    \
  X(get_error_name, cuGetErrorName, 6000)                            \
  X(get_error_string, cuGetErrorString, 6000)                        \
  X(device_get_count, cuDeviceGetCount, 2000)                        \
  X(device_get, cuDeviceGet, 2000)                                   \
  X(device_get_name, cuDeviceGetName, 2000)                          \
  X(device_get_attribute, cuDeviceGetAttribute, 2000)                \
  X(device_total_mem, cuDeviceTotalMem, 3020)                        \
  X(primary_ctx_retain, cuDevicePrimaryCtxRetain, 7000)              \
  X(ctx_get_current, cuCtxGetCurrent, 4000)                          \
  X(ctx_push_current, cuCtxPushCurrent, 4000)                        \
  X(ctx_pop_current, cuCtxPopCurrent, 4000)                          \
  X(ctx_get_device, cuCtxGetDevice, 2000)                            \
  X(ctx_get_id, cuCtxGetId, 12000)                                   \
  X(pointer_get_attribute, cuPointerGetAttribute, 4000)              \
  X(mem_get_info, cuMemGetInfo, 3020)                                \
  X(mem_alloc, cuMemAlloc, 3020)                                     \
  X(mem_free, cuMemFree, 3020)                                       \
  X(memset_d8_async, cuMemsetD8Async, 3020)                          \
  X(memcpy_htod_async, cuMemcpyHtoDAsync, 3020)                      \
  X(memcpy_dtoh_async, cuMemcpyDtoHAsync, 3020)                      \
  X(memcpy_dtod_async, cuMemcpyDtoDAsync, 3020)                      \
  X(stream_create, cuStreamCreate, 2000)                             \
  X(stream_destroy, cuStreamDestroy, 4000)                           \
  X(stream_query, cuStreamQuery, 2000)                               \
  X(stream_synchronize, cuStreamSynchronize, 2000)                   \
  X(stream_wait_event, cuStreamWaitEvent, 3020)                      \
  X(stream_get_ctx, cuStreamGetCtx, 9020)                            \
  X(stream_get_id, cuStreamGetId, 12000)                             \
  X(stream_is_capturing, cuStreamIsCapturing, 10000)                 \
  X(stream_get_capture_info, cuStreamGetCaptureInfo, 11030)          \
  X(stream_begin_capture, cuStreamBeginCapture, 10010)               \
  X(stream_end_capture, cuStreamEndCapture, 10000)                   \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010) \
  X(graph_instantiate, cuGraphInstantiateWithFlags, 11040)           \
  X(graph_launch, cuGraphLaunch, 10000)                              \
  X(graph_destroy, cuGraphDestroy, 10000)                            \
  X(graph_exec_destroy, cuGraphExecDestroy, 10000)                   \
  X(event_create, cuEventCreate, 2000)                               \
  X(event_destroy, cuEventDestroy, 4000)                             \
  X(event_record, cuEventRecord, 2000)                               \
  X(event_query, cuEventQuery, 2000)                                 \
  X(event_elapsed_time, cuEventElapsedTime, 2000)                    \
  X(module_load_data, cuModuleLoadData, 2000)                        \
  X(module_unload, cuModuleUnload, 2000)                             \
  X(module_get_function, cuModuleGetFunction, 2000)                  \
  X(func_set_attribute, cuFuncSetAttribute, 9000)                    \
  X(launch_kernel, cuLaunchKernelEx, 11060)

// Without one of these, only the feature that needs it is lost.
#define GEMMTUNE_OPTIONAL_CALLS(X)                            \
  X(mem_alloc_async, cuMemAllocAsync, 11020)                  \
  X(mem_free_async, cuMemFreeAsync, 11020)                    \
  X(max_active_clusters, cuOccupancyMaxActiveClusters, 11070) \
  X(tensor_map_encode_tiled, cuTensorMapEncodeTiled, 12000)   \
  X(user_object_create, cuUserObjectCreate, 11030)            \
  X(user_object_release, cuUserObjectRelease, 11030)          \
  X(graph_retain_user_object, cuGraphRetainUserObject, 11030)

// `driver().mem_alloc(...)` throws a DriverError on failure; `driver().mem_alloc.attempt(...)` returns the result.
struct Driver {
#define GEMMTUNE_DECLARE_CALL(member, name, version) DriverCall<PFN_##name##_v##version> member{#name, version};
  GEMMTUNE_REQUIRED_CALLS(GEMMTUNE_DECLARE_CALL)
  GEMMTUNE_OPTIONAL_CALLS(GEMMTUNE_DECLARE_CALL)
#undef GEMMTUNE_DECLARE_CALL
  int cuda_version = 0;  // such as 12080
};

// Throws GEMMTUNE_ERROR_NO_DRIVER if there is no driver or no GPU, or in the child of a process that had used them.
const Driver& driver();

// Such as "13.0".
std::string driver_version();

// After a hang, and in a forked child, releasing a resource would block or crash. Destructors then leave them alone.
void abandon_resources() noexcept;
bool resources_abandoned() noexcept;

// Abandons what this thread destroys meanwhile: the resources of a CUDA context that is gone.
class Abandoning {
 public:
  Abandoning();
  Abandoning(const Abandoning&) = delete;
  ~Abandoning();
};

}  // namespace gemmtune::gpu
