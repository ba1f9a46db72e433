// Streams and events.
#include <utility>

#include "driver/driver.h"

using namespace emulator;

namespace {

constexpr size_t deepest_queue = 1024;

bool is_blocking(const Stream& stream) { return !(stream.flags & CU_STREAM_NON_BLOCKING); }
bool reached(const Marker& marker) { return !marker.stream || marker.stream->completed >= marker.count; }

// Runs all that the marker depends on, and nothing else. False if a hung kernel or a host function holds it up.
bool advance(const Marker& marker) {
  while (!reached(marker)) {
    Stream& stream = *marker.stream;
    Operation& operation = stream.queue.front();
    if (!std::all_of(operation.after.begin(), operation.after.end(), advance)) return false;
    const auto last_kernel = stream.last_kernel;
    try {
      if (!driver().sticky && !operation.task(stream)) return false;
    } catch (const Fault& fault) {
      driver().sticky = CUresult(fault.code);
      report(fault.text);
      driver().changed.notify_all();
    }
    if (stream.last_kernel == last_kernel) stream.last_kernel = nullptr;
    stream.queue.pop_front();
    ++stream.completed;
  }
  return true;
}

// Lets every stream of the context run one operation in turn, as streams that overlap on a card might.
void interleave_until(const Marker& marker) {
  for (bool moved = true; moved && !reached(marker);) {
    moved = false;
    for (const auto& stream : marker.stream->context->streams) {
      if (!stream->queue.empty()) moved |= advance({stream, stream->completed + 1});
    }
  }
}

void wait_for(const Marker& marker) {
  if (driver().settings.interleave) interleave_until(marker);
  while (!advance(marker)) driver().changed.wait(driver().mutex);
}

// The first query of unfinished work always finds it so, as it may on a card.
void query(const Marker& marker) {
  if (reached(marker)) return;
  const bool again = marker.stream->queried > marker.stream->completed;
  marker.stream->queried = std::max(marker.stream->queried, marker.count);
  require(again && advance(marker), CUDA_ERROR_NOT_READY);
  require(!driver().sticky, driver().sticky);
}

// The legacy stream is ordered with every blocking stream of its context.
std::vector<Marker> implicit_order(Stream& stream) {
  std::vector<Marker> markers;
  Context& context = *stream.context;
  for (const auto& other : context.streams) {
    const bool ordered =
        &stream == context.legacy.get() ? is_blocking(*other) : other == context.legacy && is_blocking(stream);
    if (ordered && other.get() != &stream && !other->queue.empty()) markers.push_back(other->end());
  }
  return markers;
}

// The end of a stream that the host is about to wait for or query.
Marker observed_end(Stream& stream) {
  if (stream.capture)
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "waits for or queries a capturing stream");
  forbid_implicit_capture(stream);
  forbid_under_capture("waits for or queries a stream");
  if (&stream == stream.context->legacy.get() && stream.queue.empty() && !implicit_order(stream).empty()) {
    enqueue(stream, [](Stream&) { return true; });
  }
  return stream.end();
}

Stream& outside_capture(CUstream handle) {
  Stream& stream = stream_of(handle);
  if (stream.capture)
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "asks about a capturing stream");
  return stream;
}

Marker observed_marker(const Event& event) {
  if (const auto capture = event.capture.lock())
    invalidate(*capture, CUDA_ERROR_CAPTURED_EVENT, "uses an event recorded during capture");
  return event.marker;
}

void start_host_functions() {
  for (const Marker& marker : std::vector(driver().host_functions)) advance(marker);
  std::erase_if(driver().host_functions, reached);
}

// A host function has a thread of its own, so it may block while the program goes on.
Task host_task(CUhostFn function, void* data) {
  return [function, data, finished = std::shared_ptr<bool>()](Stream&) mutable {
    if (finished) return *finished;
    finished = std::make_shared<bool>(false);
    std::thread([function, data, finished] {
      this_thread().in_callback = true;
      function(data);
      const std::lock_guard lock(driver().mutex);
      *finished = true;
      start_host_functions();
      driver().changed.notify_all();
    }).detach();
    return false;
  };
}

void wait_in_capture(Stream& stream, const Event& event) {
  const std::shared_ptr<Capture> capture = event.capture.lock();
  if (!capture) {
    if (!event.marker.stream) return;
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
               "a capturing stream waits for work outside the capture");
  }
  if (stream.capture && stream.capture != capture)
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "joins two captures");
  if (&stream == stream.context->legacy.get())
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream joins a capture");
  require_valid(*capture);
  if (!std::exchange(stream.capture, capture)) capture->streams.push_back(stream.shared_from_this());
  for (const auto& [other, count] : event.captured) stream.captured[other] = std::max(stream.captured[other], count);
}

}  // namespace

std::shared_ptr<Stream> emulator::new_stream(Context& context, unsigned flags) {
  std::erase_if(context.streams, [](const auto& stream) { return stream.use_count() == 1 && stream->queue.empty(); });
  const auto stream = context.streams.emplace_back(std::make_shared<Stream>());
  stream->context = &context;
  stream->id = driver().next_id++;
  stream->flags = flags;
  return stream;
}

Stream& emulator::stream_of(CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY) return *current_context().legacy;
  if (handle != CU_STREAM_PER_THREAD) return *driver().streams.at(handle);
  std::shared_ptr<Stream>& stream = current_context().per_thread[std::this_thread::get_id()];
  if (!stream) stream = new_stream(current_context(), 0);
  return *stream;
}

void emulator::enqueue(Stream& stream, Task task, std::vector<Marker> after) {
  if (stream.capture) {
    require_valid(*stream.capture);
    stream.capture->graph->nodes.push_back({std::move(task)});
    ++stream.captured[&stream];
    return;
  }
  forbid_implicit_capture(stream);
  for (Marker& marker : implicit_order(stream)) after.push_back(std::move(marker));
  stream.queue.push_back({std::move(task), std::move(after)});
  if (stream.queue.size() > deepest_queue) advance({stream.shared_from_this(), stream.completed + 1});
}

// A program may wait for a host function by other means than the driver, so this work starts at once.
void emulator::enqueue_host_task(Stream& stream, Task task) {
  enqueue(stream, std::move(task));
  if (stream.capture) {
    stream.capture->graph->nodes.back().host = true;
    return;
  }
  driver().host_functions.push_back(stream.end());
  start_host_functions();
}

void emulator::synchronise(Stream& stream) {
  wait_for(observed_end(stream));
  require(!driver().sticky, driver().sticky);
}

void emulator::finish_all_work(Context& context) {
  std::vector<Marker> ends;
  for (const auto& stream : context.streams) ends.push_back(stream->end());
  // The newest stream goes first: work that is not ordered then runs in the order least likely to be assumed.
  std::for_each(ends.rbegin(), ends.rend(), wait_for);
}

EXPORT CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  return call(__func__, [&] {
    require(handle && flags <= CU_STREAM_NON_BLOCKING);
    const auto stream = new_stream(current_context(), flags);
    stream->priority = std::clamp(priority, -5, 0);
    *handle = driver().streams.add(stream);
  });
}

EXPORT CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return call(__func__, [&] {
    require(handle && flags <= CU_STREAM_NON_BLOCKING);
    *handle = driver().streams.add(new_stream(current_context(), flags));
  });
}

EXPORT CUresult cuStreamDestroy_v2(CUstream handle) {
  return call(__func__, [&] { driver().streams.remove(handle); });
}

EXPORT CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, [&] { synchronise(stream_of(handle)); });
}

EXPORT CUresult cuStreamQuery(CUstream handle) {
  return call(__func__, [&] { query(observed_end(stream_of(handle))); });
}

EXPORT CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  return call(__func__, Needs::initialisation, [&] { output(id) = outside_capture(handle).id; });
}

EXPORT CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  return call(__func__, [&] { output(flags) = stream_of(handle).flags; });
}

EXPORT CUresult cuStreamGetPriority(CUstream handle, int* priority) {
  return call(__func__, [&] { output(priority) = stream_of(handle).priority; });
}

EXPORT CUresult cuStreamGetDevice(CUstream handle, CUdevice* device) {
  return call(__func__, [&] { output(device) = outside_capture(handle).context->ordinal; });
}

#undef cuStreamGetCtx
EXPORT CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return call(__func__, Needs::initialisation,
              [&] { output(context) = reinterpret_cast<CUcontext>(stream_of(handle).context); });
}

EXPORT CUresult stream_contexts(CUstream handle, CUcontext* context, void** green) __asm__("cuStreamGetCtx_v2");
CUresult stream_contexts(CUstream handle, CUcontext* context, void** green) {
  if (green) *green = nullptr;
  return cuStreamGetCtx(handle, context);
}

EXPORT CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
  return call(__func__, [&] {
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED);
    Stream& stream = stream_of(handle);
    const Event& event = *driver().events.at(event_handle);
    if (stream.capture || !event.capture.expired()) return wait_in_capture(stream, event);
    enqueue(stream, [](Stream&) { return true; }, {event.marker});
  });
}

EXPORT CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return call(__func__, [&] {
    require(function);
    enqueue_host_task(stream_of(handle), host_task(function, data));
  });
}

EXPORT CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return call(__func__, [&] {
    require(handle && flags < 8);
    *handle = driver().events.add(std::make_shared<Event>(Event{&current_context(), flags}));
  });
}

EXPORT CUresult cuEventDestroy_v2(CUevent handle) {
  return call(__func__, [&] { driver().events.remove(handle); });
}

EXPORT CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return call(__func__, [&] {
    Event& event = *driver().events.at(handle);
    Stream& stream = stream_of(stream_handle);
    if (event.context != stream.context)
      reject(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
    if (stream.capture) {
      require_valid(*stream.capture);
      event = {.context = event.context, .flags = event.flags, .capture = stream.capture, .captured = stream.captured};
      return;
    }
    const auto time_us = std::make_shared<double>();
    enqueue(stream, [time_us](Stream& in) {
      *time_us = driver().devices[in.context->ordinal].clock_us;
      return true;
    });
    event = {event.context, event.flags, stream.end(), time_us};
  });
}

EXPORT CUresult cuEventQuery(CUevent handle) {
  return call(__func__, [&] {
    const Marker marker = observed_marker(*driver().events.at(handle));
    forbid_under_capture("queries an event");
    query(marker);
  });
}

EXPORT CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, [&] {
    const Marker marker = observed_marker(*driver().events.at(handle));
    forbid_under_capture("waits for an event");
    wait_for(marker);
    require(!driver().sticky, driver().sticky);
  });
}

#undef cuEventElapsedTime
EXPORT CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent first, CUevent second) {
  return call(__func__, [&] {
    const Event &start = *driver().events.at(first), &end = *driver().events.at(second);
    require(start.time_us && end.time_us && !((start.flags | end.flags) & CU_EVENT_DISABLE_TIMING) &&
                start.context == end.context,
            CUDA_ERROR_INVALID_HANDLE);
    query(start.marker);
    query(end.marker);
    output(milliseconds) = float((*end.time_us - *start.time_us) / 1e3);
  });
}
EXPORT CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent second) {
  return cuEventElapsedTime_v2(milliseconds, first, second);
}
