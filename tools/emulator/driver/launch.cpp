// Function attributes, occupancy and launches.
#include <cstring>

#include "driver/driver.h"

using namespace emulator;

namespace {

constexpr uint64_t portable_cluster = 8, largest_cluster = 16;

const Card& card_for(const LoadedFunction& function) { return card_of(function.module->context->ordinal); }

// PTX does not say how many registers the assembler will use, so only a stated limit counts.
int registers_of(const Kernel& kernel) { return kernel.bounds.max_registers ? int(kernel.bounds.max_registers) : 32; }

uint64_t most_threads(const Kernel& kernel) {
  const uint64_t stated = std::max(volume(kernel.bounds.max_threads), volume(kernel.bounds.required_threads));
  return stated ? stated : 1024;
}

uint64_t blocks_per_sm(const LoadedFunction& function, uint64_t threads, uint64_t dynamic_shared) {
  const Card& card = card_for(function);
  const Kernel& kernel = function.kernel;
  require(threads > 0);
  if (threads > most_threads(kernel) || dynamic_shared > uint64_t(function.max_dynamic_shared)) return 0;
  threads = round_up(threads, 32);
  const uint64_t shared = round_up(reserved_shared_bytes + kernel.static_shared_bytes + dynamic_shared, 128);
  return std::min({uint64_t(card.blocks_per_sm()), card.threads_per_sm / threads, card.shared_per_sm / shared,
                   card.registers_per_sm / (threads * round_up(registers_of(kernel), 8))});
}

struct Request {
  Extent grid, block, cluster{};
  uint32_t dynamic_shared = 0;
  CUstream stream = nullptr;
  bool cooperative = false, overlaps = false;
};

Request request_from(const CUlaunchConfig* config) {
  require(config && (config->attrs || !config->numAttrs));
  Request request{{config->gridDimX, config->gridDimY, config->gridDimZ},
                  {config->blockDimX, config->blockDimY, config->blockDimZ},
                  {},
                  config->sharedMemBytes,
                  config->hStream};
  for (unsigned index = 0; index < config->numAttrs; ++index) {
    const CUlaunchAttributeValue& value = config->attrs[index].value;
    const CUlaunchAttributeID id = config->attrs[index].id;
    if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) request.cooperative = value.cooperative;
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      request.overlaps = value.programmaticStreamSerializationAllowed;
    if (id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
    request.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    if (!volume(request.cluster)) reject(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a side of the cluster is 0");
  }
  return request;
}

std::string text_of(const Extent& extent) { return format("%ux%ux%u", extent[0], extent[1], extent[2]); }

uint64_t cluster_limit(const LoadedFunction& function) {
  const Card& card = card_for(function);
  const uint64_t limit = card.capability < 90                               ? 1
                         : function.large_clusters && card.capability < 120 ? largest_cluster
                                                                            : portable_cluster;
  return function.kernel.bounds.max_cluster ? std::min<uint64_t>(limit, function.kernel.bounds.max_cluster) : limit;
}

Extent cluster_of(const LoadedFunction& function, const Request& request) {
  const LaunchBounds& bounds = function.kernel.bounds;
  const Extent cluster = volume(request.cluster) ? request.cluster : bounds.required_cluster;
  if (!volume(cluster)) {
    if (bounds.explicit_cluster) reject(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the kernel needs a cluster size");
    return {1, 1, 1};
  }
  if (volume(bounds.required_cluster) && cluster != bounds.required_cluster) {
    reject(CUDA_ERROR_INVALID_CLUSTER_SIZE,
           "the cluster is " + text_of(cluster) + ", but the kernel needs " + text_of(bounds.required_cluster));
  }
  if (volume(cluster) > cluster_limit(function)) {
    reject(CUDA_ERROR_INVALID_CLUSTER_SIZE,
           format("the cluster is %s, but this function may have %lu blocks on this device", text_of(cluster).c_str(),
                  cluster_limit(function)));
  }
  return cluster;
}

// A cluster lies within one group of SMs, so some SMs of each group can be left over.
uint64_t resident_clusters(const LoadedFunction& function, const Request& request, uint64_t cluster_blocks) {
  constexpr uint64_t group_sms = 18;
  const uint64_t per_sm = blocks_per_sm(function, volume(request.block), request.dynamic_shared),
                 sms = card_for(function).sms;
  return sms / group_sms * (group_sms * per_sm / cluster_blocks) + sms % group_sms * per_sm / cluster_blocks;
}

void check_geometry(const LoadedFunction& function, const Request& request, const Extent& cluster) {
  const Kernel& kernel = function.kernel;
  const Extent &grid = request.grid, &block = request.block;
  if (!volume(grid) || grid[0] > INT32_MAX || grid[1] > 65535 || grid[2] > 65535) {
    reject(CUDA_ERROR_INVALID_VALUE, "the grid is " + text_of(grid) + ", not within 1 to 2147483647x65535x65535");
  }
  if (!volume(block) || std::max(block[0], block[1]) > 1024 || block[2] > 64 || volume(block) > most_threads(kernel)) {
    reject(CUDA_ERROR_INVALID_VALUE, format("the block is %s, but the kernel takes 1 to %lu threads",
                                            text_of(block).c_str(), most_threads(kernel)));
  }
  if (volume(kernel.bounds.required_threads) && block != kernel.bounds.required_threads) {
    reject(CUDA_ERROR_INVALID_VALUE,
           "the block is " + text_of(block) + ", but the kernel needs " + text_of(kernel.bounds.required_threads));
  }
  if (request.dynamic_shared > uint32_t(function.max_dynamic_shared)) {
    reject(CUDA_ERROR_INVALID_VALUE,
           format("%u bytes of dynamic shared memory, but the function's limit is %d: raise it with cuFuncSetAttribute",
                  request.dynamic_shared, function.max_dynamic_shared));
  }
  if (grid[0] % cluster[0] || grid[1] % cluster[1] || grid[2] % cluster[2]) {
    reject(CUDA_ERROR_INVALID_CLUSTER_SIZE,
           "the cluster " + text_of(cluster) + " does not divide the grid " + text_of(grid));
  }
}

std::vector<std::byte> copy_arguments(const Kernel& kernel, void** arguments, void** extra) {
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  require(!(arguments && extra));
  if (bytes.empty()) return bytes;
  if (arguments) {
    for (const Parameter& parameter : kernel.parameters) {
      require(*arguments);
      std::memcpy(&bytes[parameter.offset], *arguments++, parameter.bytes);
    }
    return bytes;
  }
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const size_t*>(extra[1]);
  }
  if (!buffer || !size || *size < bytes.size())
    reject(CUDA_ERROR_INVALID_VALUE, format("the kernel takes %zu bytes of arguments", bytes.size()));
  std::memcpy(bytes.data(), buffer, bytes.size());
  return bytes;
}

void write_counters(const Launch& launch, const Counters& counters) {
  const std::string& path = driver().settings.counters;
  if (path.empty()) return;
  if (path == "-") {
    std::fputs(counters_table(launch, counters).c_str(), stderr);
    return;
  }
  std::FILE* file = std::fopen(path.c_str(), "ae");
  if (!file) return report("cannot write GEMMTUNE_EMULATOR_COUNTERS to " + path + ": " + std::strerror(errno));
  std::setbuf(file, nullptr);  // one write, so that several processes can share the file
  const std::string line = counters_json(launch, counters);
  std::fwrite(line.data(), 1, line.size(), file);
  std::fclose(file);
}

Injection::Kind injection_for(const Module& module) {
  for (const Injection& injection : driver().settings.injections) {
    if (injection.kind >= Injection::trap && module.text.find(injection.text) != std::string::npos)
      return injection.kind;
  }
  return Injection::call;
}

Task kernel_task(std::shared_ptr<LoadedFunction> function, Launch prepared, bool overlaps) {
  const std::shared_ptr<Module> module = function->module->shared_from_this();
  return [function, module, prepared, overlaps, injected = injection_for(*module)](Stream& stream) {
    Driver& state = driver();
    const std::string& name = function->kernel.name;
    if (!module->loaded)
      throw Fault{illegal_address, "kernel " + name + ": a graph runs it after its module was unloaded"};
    if (injected == Injection::hang) return false;
    ++state.launches;
    if (injected == Injection::trap) throw Fault{launch_failed, "kernel " + name + ": injected trap"};
    Launch launch = prepared;
    launch.seed = state.settings.seed << 32 ^ state.settings.seed >> 32 ^ state.launches;
    launch.overlapped = overlaps ? stream.last_kernel.get() : nullptr;
    Counters counters = injected == Injection::skip ? Counters{.sms = {Work{}}, .time_us = 1} : run_grid(launch);
    state.devices[launch.ordinal].clock_us += counters.time_us;
    write_counters(launch, counters);
    stream.last_kernel = std::make_shared<Footprint>(std::move(counters.footprint));
    return true;
  };
}

void launch(CUfunction handle, const Request& request, void** arguments, void** extra) {
  const std::shared_ptr<LoadedFunction> function = driver().functions.at(handle);
  Stream& stream = stream_of(request.stream);
  Context& context = *function->module->context;
  if (&context != stream.context)
    reject(CUDA_ERROR_INVALID_HANDLE, "the function and the stream belong to different contexts");
  if (&context != &current_context())
    reject(CUDA_ERROR_INVALID_HANDLE, "the function does not belong to the current context");
  const Extent cluster = cluster_of(*function, request);
  check_geometry(*function, request, cluster);
  const uint64_t resident = resident_clusters(*function, request, volume(cluster));
  if (!resident) reject(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "not even one cluster of this launch fits on the device");
  if (request.cooperative && volume(request.grid) > resident * volume(cluster)) {
    reject(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
           format("%lu blocks, but %lu fit at once", volume(request.grid), resident * volume(cluster)));
  }
  Launch prepared{.kernel = &function->kernel,
                  .card = &card_for(*function),
                  .memory = &driver().memory,
                  .ordinal = context.ordinal,
                  .grid = request.grid,
                  .block = request.block,
                  .cluster = cluster,
                  .dynamic_shared_bytes = request.dynamic_shared,
                  .parameters = copy_arguments(function->kernel, arguments, extra),
                  .resident_clusters = resident,
                  .strict = driver().settings.strict};
  const bool overlaps = request.overlaps && prepared.card->capability >= 90;
  if (overlaps && stream.capture && driver().settings.driver_version < 12030) {
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "captures a dependent launch before CUDA 12.3");
  }
  enqueue(stream, kernel_task(function, std::move(prepared), overlaps));
}

int attribute_of(const LoadedFunction& function, CUfunction_attribute attribute) {
  const Kernel& kernel = function.kernel;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return int(most_threads(kernel));
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return int(kernel.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return int(kernel.local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return registers_of(kernel);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return kernel.target.capability;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return card_for(function).capability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.max_dynamic_shared;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return function.carveout;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET:
      return kernel.bounds.explicit_cluster;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      return int(kernel.bounds.required_cluster[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH]);
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      return function.large_clusters;
    default:
      require(attribute < CU_FUNC_ATTRIBUTE_MAX);
      return 0;
  }
}

}  // namespace

EXPORT CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return call(__func__, [&] { output(value) = attribute_of(*driver().functions.at(handle), attribute); });
}

EXPORT CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return call(__func__, [&] {
    LoadedFunction& function = *driver().functions.at(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      const int room = card_for(function).shared_per_block - int(function.kernel.static_shared_bytes);
      if (value < 0 || value > room)
        reject(CUDA_ERROR_INVALID_VALUE, format("%d bytes of dynamic shared memory, but %d fit", value, room));
      function.max_dynamic_shared = value;
    } else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      require(value >= -1 && value <= 100);
      function.carveout = value;
    } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
      function.large_clusters = value != 0;
    } else {
      require(attribute == CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
    }
  });
}

EXPORT CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache) {
  return call(__func__, [&] { driver().functions.at(handle); });
}

EXPORT CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                            size_t dynamic_shared) {
  return call(__func__, [&] {
    output(blocks) = int(blocks_per_sm(*driver().functions.at(handle), std::max(threads, 0), dynamic_shared));
  });
}

EXPORT CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction handle, const CUlaunchConfig* config) {
  return call(__func__, [&] {
    const LoadedFunction& function = *driver().functions.at(handle);
    const Request request = request_from(config);
    if (!volume(request.cluster) && !volume(function.kernel.bounds.required_cluster)) {
      reject(CUDA_ERROR_INVALID_CLUSTER_SIZE, "neither the function nor the configuration gives a cluster size");
    }
    output(clusters) = int(resident_clusters(function, request, volume(cluster_of(function, request))));
  });
}

EXPORT CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction handle, const CUlaunchConfig* config) {
  return call(__func__, [&] {
    const LoadedFunction& function = *driver().functions.at(handle);
    uint64_t blocks = cluster_limit(function);
    while (blocks && !resident_clusters(function, request_from(config), blocks)) --blocks;
    output(size) = int(blocks);
  });
}

EXPORT CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** arguments, void** extra) {
  return call(__func__, [&] { launch(handle, request_from(config), arguments, extra); });
}

EXPORT CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                               unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** arguments,
                               void** extra) {
  return call(__func__, [&] {
    launch(handle, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}, shared, stream}, arguments, extra);
  });
}

EXPORT CUresult cuLaunchCooperativeKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                          CUstream stream, void** arguments) {
  return call(__func__, [&] {
    launch(handle, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}, shared, stream, true}, arguments,
           nullptr);
  });
}
