#include "gpu/probe.hpp"

#include <array>

#include "gpu/driver.hpp"
#include "model/device_facts.hpp"

namespace gemmtune::gpu {

int device_count() {
  int count = 0;
  driver().device_get_count(&count);
  return count;
}

CUdevice device_handle(int ordinal) {
  const int count = device_count();
  if (count == 0) fail(GEMMTUNE_ERROR_NO_DRIVER, "the NVIDIA driver reports no GPU");
  if (ordinal < 0 || ordinal >= count) invalid("ordinal is {}, but must be from 0 to {}", ordinal, count - 1);
  CUdevice handle = 0;
  driver().device_get(&handle, ordinal);
  return handle;
}

int current_ordinal() {
  CUdevice current = 0;
  driver().ctx_get_device(&current);
  int ordinal = 0;
  while (device_handle(ordinal) != current) ++ordinal;
  return ordinal;
}

bool has_memory_pools() {
  const Driver& calls = driver();
  CUdevice current = 0;
  calls.ctx_get_device(&current);
  int supported = 0;
  calls.device_get_attribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, current);
  return supported != 0 && calls.mem_alloc_async.function != nullptr && calls.mem_free_async.function != nullptr;
}

std::optional<int> ordinal_of(CUdeviceptr pointer) {
  int ordinal = -1;
  const CUresult result =
      driver().pointer_get_attribute.attempt(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer);
  return result == CUDA_SUCCESS && ordinal >= 0 ? std::optional(ordinal) : std::nullopt;
}

Device probe(int ordinal) {
  const CUdevice handle = device_handle(ordinal);
  const auto attribute = [handle](CUdevice_attribute which) {
    int value = 0;
    driver().device_get_attribute(&value, which, handle);
    return value;
  };
  // Deprecated, so a later driver may not answer.
  const auto clock_khz = [handle](CUdevice_attribute which) {
    int value = 0;
    return driver().device_get_attribute.attempt(&value, which, handle) == CUDA_SUCCESS ? value : 0;
  };
  std::array<char, 256> name{};
  driver().device_get_name(name.data(), name.size() - 1, handle);
  size_t memory_bytes = 0;
  driver().device_total_mem(&memory_bytes, handle);

  Device device;
  device.name = name.data();
  device.memory_bytes = static_cast<int64_t>(memory_bytes);
  device.capability_major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  device.capability_minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  device.sms = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  device.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  device.smem_per_sm_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  device.smem_per_block_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  device.registers_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  device.threads_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  device.clock_mhz = clock_khz(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * 1e-3;
  // Two transfers a clock, of the bus's width in bits.
  device.bandwidth_gbps = 2e-6 * clock_khz(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                          attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  return complete_device(std::move(device), attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0);
}

}  // namespace gemmtune::gpu
