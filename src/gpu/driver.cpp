#include "gpu/driver.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>

namespace gemmtune::gpu {
namespace {

std::mutex loading;
std::atomic<const Driver*> loaded = nullptr;
std::atomic<bool> forked = false, abandoned = false;
thread_local bool abandoning = false;

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    if (loaded.exchange(nullptr) != nullptr || !loading.try_lock()) {
      forked = abandoned = true;
    } else {
      loading.unlock();
    }
  });
}

// For the results whose usual cause the driver's own text does not give.
std::string_view advice(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NOT_INITIALIZED:
      return ". A process forked after CUDA had started cannot use it: spawn it";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return ". The kernel is from an NVRTC newer than the driver: update the driver, or set GEMMTUNE_NVRTC to one of "
             "its CUDA version";
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
      return ". The default stream is unusable while a blocking stream captures a graph: pass the capturing stream";
    default:
      return "";
  }
}

std::string explain(const Driver& calls, CUresult result) {
  const char *name = nullptr, *text = nullptr;
  calls.get_error_name.attempt(result, &name);
  calls.get_error_string.attempt(result, &text);
  return format("{} ({}){}{}{}", name != nullptr ? name : "error", static_cast<int>(result),
                text != nullptr ? ": " : "", text != nullptr ? text : "", advice(result));
}

std::unique_ptr<Driver> open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(GEMMTUNE_ERROR_NO_DRIVER,
         "the NVIDIA driver is missing ({}). Without a GPU, name a device to prepare for, or use `gemmtune emulate`",
         dlerror());
  }
  const auto resolve = reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  if (resolve == nullptr) fail(GEMMTUNE_ERROR_NO_DRIVER, "libcuda.so.1 is too old: it must support CUDA 12.0 (525)");

  auto calls = std::make_unique<Driver>();
  const auto look_up = [resolve](auto& call) {
    void* address = nullptr;
    CUdriverProcAddressQueryResult found{};
    if (resolve(call.name, &address, call.version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found) != CUDA_SUCCESS) return;
    call.function = reinterpret_cast<decltype(call.function)>(address);
  };
#define GEMMTUNE_RESOLVE_CALL(member, ...) look_up(calls->member);
  GEMMTUNE_REQUIRED_CALLS(GEMMTUNE_RESOLVE_CALL)
  GEMMTUNE_OPTIONAL_CALLS(GEMMTUNE_RESOLVE_CALL)
#undef GEMMTUNE_RESOLVE_CALL

  const auto require = [](const auto& call) {
    if (call.function != nullptr) return;
    fail(GEMMTUNE_ERROR_NO_DRIVER, "libcuda.so.1 offers no {}: it may be the toolkit's stub and not a driver",
         call.name);
  };
#define GEMMTUNE_REQUIRE_CALL(member, ...) require(calls->member);
  GEMMTUNE_REQUIRED_CALLS(GEMMTUNE_REQUIRE_CALL)
#undef GEMMTUNE_REQUIRE_CALL

  const auto start = [&calls](const auto& call, auto argument) {
    const CUresult result = call.attempt(argument);
    if (result == CUDA_SUCCESS) return;
    fail(GEMMTUNE_ERROR_NO_DRIVER, "the NVIDIA driver has no usable GPU: {} returned {}", call.name,
         explain(*calls, result));
  };
  start(calls->init, 0U);
  start(calls->driver_get_version, &calls->cuda_version);
  return calls;
}

[[gnu::cold, gnu::noinline]] const Driver& load_driver() {
  if (forked) {
    fail(GEMMTUNE_ERROR_NO_DRIVER,
         "this process was forked after CUDA had started, so it cannot use the GPU: spawn it");
  }
  const std::lock_guard lock(loading);
  if (loaded == nullptr) loaded = open_driver().release();
  return *loaded;
}

}  // namespace

DriverError::DriverError(CUresult result, const std::string& message, bool about_kernel)
    : Error(result == CUDA_ERROR_OUT_OF_MEMORY ? GEMMTUNE_ERROR_OUT_OF_MEMORY : GEMMTUNE_ERROR_DEVICE, message),
      result_(result),
      about_kernel_(about_kernel) {}

bool DriverError::fatal() const {
  // By number, since older headers lack some of the names.
  const int code = result_;
  return code == 214 || code == 226 || code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719) ||
         code == 721 || code == 810 || code == 911;
}

bool DriverError::refuses_kernel() const {
  return about_kernel_ && (result_ == CUDA_ERROR_INVALID_VALUE || result_ == CUDA_ERROR_INVALID_IMAGE ||
                           result_ == CUDA_ERROR_NO_BINARY_FOR_GPU || result_ == CUDA_ERROR_INVALID_PTX ||
                           result_ == CUDA_ERROR_NOT_FOUND || result_ == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ||
                           result_ == CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

void throw_driver_error(const char* call, CUresult result) {
  constexpr std::string_view kernel_calls[] = {"cuModule", "cuFunc", "cuOccupancy", "cuTensorMap", "cuLaunch"};
  const bool about_kernel = std::any_of(std::begin(kernel_calls), std::end(kernel_calls),
                                        [call](auto prefix) { return std::string_view(call).starts_with(prefix); });
  throw DriverError(result, format("{} returned {}", call, explain(driver(), result)), about_kernel);
}

const Driver& driver() {
  const Driver* calls = loaded.load(std::memory_order_acquire);
  return calls != nullptr ? *calls : load_driver();
}

std::string driver_version() {
  const int version = driver().cuda_version;
  return format("{}.{}", version / 1000, version % 1000 / 10);
}

void abandon_resources() noexcept { abandoned = true; }
bool resources_abandoned() noexcept { return abandoned || abandoning; }

Abandoning::Abandoning() { abandoning = true; }
Abandoning::~Abandoning() { abandoning = false; }

}  // namespace gemmtune::gpu
