// Memory, streams and events, for programs with no CUDA binding of their own.
#include "api/boundary.hpp"
#include "gpu/probe.hpp"
#include "gpu/resources.hpp"

using namespace gemmtune;
using namespace gemmtune::api;
using gpu::driver;

namespace {

Address address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// Runs `body` in the CUDA context of the stream or the pointer, without harm to another thread's capture.
template <class Body>
gemmtune_status on_gpu(gemmtune_context* context, void* stream, const void* pointer, const Body& body) {
  return guarded([&] {
    const auto handle = static_cast<CUstream>(stream);
    const gpu::ContextScope scope(required("context", context).cuda_context(handle, address(pointer)));
    const gpu::RelaxedCapture relaxed;
    body(handle);
  });
}

size_t byte_count(int64_t bytes) {
  if (bytes < 0) invalid("bytes is {}, but must not be negative", bytes);
  return bytes;
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver().stream_is_capturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// Runs `enqueue` and waits for the stream. The driver would refuse that under capture too, but spoil the graph.
template <class Enqueue>
gemmtune_status and_wait(gemmtune_context* context, void* stream, const void* pointer, const Enqueue& enqueue) {
  return on_gpu(context, stream, pointer, [&](CUstream handle) {
    if (is_capturing(handle)) invalid("stream is capturing a graph, but this call must wait for it");
    enqueue(handle);
    driver().stream_synchronize(handle);
  });
}

// Whether there is anything to copy.
bool check_copy(const void* device, const void* host, int64_t bytes) {
  if (byte_count(bytes) == 0) return false;
  required("device", static_cast<const char*>(device));
  required("host", static_cast<const char*>(host));
  return true;
}

}  // namespace

gemmtune_status gemmtune_memory_alloc(gemmtune_context* context, int64_t bytes, void** pointer) {
  return on_gpu(context, nullptr, nullptr, [&](CUstream) {
    void*& allocated = cleared("pointer", pointer);
    CUdeviceptr start = 0;
    if (byte_count(bytes) > 0) driver().mem_alloc(&start, bytes);
    allocated = reinterpret_cast<void*>(start);
  });
}

gemmtune_status gemmtune_memory_free(gemmtune_context* context, void* pointer) {
  // After a hang the driver would wait for the kernel for ever.
  if (pointer == nullptr || gpu::resources_abandoned()) return GEMMTUNE_OK;
  return on_gpu(context, nullptr, pointer, [&](CUstream) { driver().mem_free(address(pointer)); });
}

gemmtune_status gemmtune_memory_upload(gemmtune_context* context, void* device, const void* host, int64_t bytes,
                                       void* stream) {
  return and_wait(context, stream, device, [&](CUstream handle) {
    if (check_copy(device, host, bytes)) driver().memcpy_htod_async(address(device), host, bytes, handle);
  });
}

gemmtune_status gemmtune_memory_download(gemmtune_context* context, void* host, const void* device, int64_t bytes,
                                         void* stream) {
  return and_wait(context, stream, device, [&](CUstream handle) {
    if (check_copy(device, host, bytes)) driver().memcpy_dtoh_async(host, address(device), bytes, handle);
  });
}

gemmtune_status gemmtune_memory_ordinal(gemmtune_context* context, const void* pointer, int32_t* ordinal) {
  return guarded([&] {
    required("context", context);
    required("ordinal", ordinal) = gpu::ordinal_of(address(pointer)).value_or(-1);
  });
}

gemmtune_status gemmtune_gpu_push(gemmtune_context* context, int32_t ordinal) {
  return guarded([&] {
    required("context", context);
    CUcontext current = nullptr;
    driver().ctx_get_current(&current);
    const bool keep = current != nullptr && gpu::current_ordinal() == ordinal;
    driver().ctx_push_current(keep ? current : gpu::primary_context(ordinal));
  });
}

gemmtune_status gemmtune_gpu_pop(gemmtune_context* context) {
  return guarded([&] {
    required("context", context);
    CUcontext popped = nullptr;
    driver().ctx_pop_current(&popped);
  });
}

gemmtune_status gemmtune_stream_wait(gemmtune_context* context, void* stream, void* other) {
  gpu::Event event;
  const gemmtune_status recorded = on_gpu(context, other, nullptr, [&](CUstream handle) {
    event = gpu::make_event(CU_EVENT_DISABLE_TIMING);
    driver().event_record(event.get(), handle);
  });
  if (recorded != GEMMTUNE_OK) return recorded;
  return on_gpu(context, stream, nullptr, [&](CUstream handle) {
    const gpu::Event awaited = std::move(event);
    driver().stream_wait_event(handle, awaited.get(), 0);
  });
}

gemmtune_status gemmtune_stream_synchronize(gemmtune_context* context, void* stream) {
  return and_wait(context, stream, nullptr, [](CUstream) {});
}

gemmtune_status gemmtune_stream_is_capturing(gemmtune_context* context, void* stream, int32_t* capturing) {
  return on_gpu(context, stream, nullptr,
                [&](CUstream handle) { required("capturing", capturing) = is_capturing(handle); });
}

gemmtune_status gemmtune_event_record(gemmtune_context* context, void* stream, void** event) {
  return on_gpu(context, stream, nullptr, [&](CUstream handle) {
    void*& recorded = cleared("event", event);
    gpu::Event made = gpu::make_event(CU_EVENT_DISABLE_TIMING);
    driver().event_record(made.get(), handle);
    recorded = made.release();
  });
}

gemmtune_status gemmtune_event_query(gemmtune_context* context, void* event, int32_t* done) {
  return guarded([&] {
    required("context", context);
    required("event", static_cast<char*>(event));
    const gpu::RelaxedCapture relaxed;
    const CUresult result = driver().event_query.attempt(static_cast<CUevent>(event));
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) gpu::throw_driver_error("cuEventQuery", result);
    required("done", done) = result == CUDA_SUCCESS;
  });
}

gemmtune_status gemmtune_event_destroy(gemmtune_context* context, void* event) {
  return guarded([&] {
    required("context", context);
    if (event != nullptr) driver().event_destroy(static_cast<CUevent>(event));
  });
}
