// Allocation, and what a pointer says about itself.
#include <cstring>

#include "driver/driver.h"

using namespace emulator;

namespace {

bool on_device(const Allocation& allocation) { return allocation.kind <= Allocation::managed; }

Allocation& allocate(Allocation::Kind kind, size_t bytes, Context& context, void* host = nullptr) {
  Driver& state = driver();
  Device& device = state.devices[context.ordinal];
  require(bytes > 0);
  require(kind > Allocation::managed || bytes <= card_of(context.ordinal).memory_bytes - device.allocated_bytes,
          CUDA_ERROR_OUT_OF_MEMORY);
  Allocation& allocation = state.memory.add(std::make_unique<Allocation>(kind, bytes, context.ordinal, host));
  state.owners[allocation.base] = &context;
  if (on_device(allocation)) device.allocated_bytes += bytes;
  return allocation;
}

uint64_t allocate_now(Allocation::Kind kind, size_t bytes, void* host = nullptr) {
  Context& context = current_context();
  forbid_under_capture("allocates memory");
  return allocate(kind, bytes, context, host).base;
}

Allocation& allocation_at(uint64_t base, std::initializer_list<Allocation::Kind> kinds) {
  Allocation* allocation = driver().owners.count(base) ? driver().memory.find(base) : nullptr;
  if (!allocation || !std::count(kinds.begin(), kinds.end(), allocation->kind)) {
    reject(CUDA_ERROR_INVALID_VALUE, format("0x%lx is not the start of a live allocation of that kind", base));
  }
  return *allocation;
}

void free_now(uint64_t base, std::initializer_list<Allocation::Kind> kinds) {
  if (!base) return;
  current_context();
  allocation_at(base, kinds);
  forbid_under_capture("frees memory");
  finish_all_work(*driver().owners[base]);
  release_allocation(base);
}

// Begins or ends the stream-ordered life of an allocation.
Task set_usable(uint64_t base, bool usable) {
  return [=](Stream&) {
    Allocation* allocation = driver().memory.find(base);
    if (!allocation) return true;
    allocation->usable = usable;
    allocation->fill(base, allocation->size, poison * 0x01010101U);
    return true;
  };
}

template <class T>
void store(void* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

// A pointer that the driver does not know gives zeros.
void read_attribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  require(value);
  const Allocation* found = driver().memory.find(pointer);
  const auto owner = driver().owners.find(found ? found->base : 0);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store(value, owner == driver().owners.end() || found->pooled ? nullptr : owner->second);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return store<int>(value, !found ? 0 : on_device(*found) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return store<uint64_t>(value, found ? pointer : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return store<uint64_t>(value, found && found->kind != Allocation::device ? pointer : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return store<uint64_t>(value, found ? found->serial : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store<int>(value, found && found->kind == Allocation::managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store<int>(value, found ? found->ordinal : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store<uint64_t>(value, found ? found->base : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store<size_t>(value, found ? found->size : 0);
    default:
      reject(CUDA_ERROR_NOT_SUPPORTED, format("the emulator does not know pointer attribute %d", attribute));
  }
}

}  // namespace

void emulator::release_allocation(uint64_t base) {
  Driver& state = driver();
  if (!state.owners.erase(base)) return;
  const Allocation& allocation = *state.memory.find(base);
  if (on_device(allocation)) state.devices[allocation.ordinal].allocated_bytes -= allocation.size;
  state.memory.remove(base);
}

EXPORT CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call(__func__, [&] {
    const int ordinal = current_context().ordinal;
    if (total) *total = card_of(ordinal).memory_bytes;
    if (free) *free = card_of(ordinal).memory_bytes - driver().devices[ordinal].allocated_bytes;
  });
}

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
  return call(__func__, [&] {
    require(pointer);
    *pointer = allocate_now(Allocation::device, bytes);
  });
}

EXPORT CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t bytes, unsigned) {
  return call(__func__, [&] {
    require(pointer);
    *pointer = allocate_now(Allocation::managed, bytes);
  });
}

EXPORT CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return call(__func__, [&] { free_now(pointer, {Allocation::device, Allocation::managed}); });
}

EXPORT CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return call(__func__, [&] {
    require(pointer);
    store(pointer, allocate_now(Allocation::pinned, bytes));
  });
}
EXPORT CUresult cuMemAllocHost_v2(void** pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

EXPORT CUresult cuMemFreeHost(void* pointer) {
  return call(__func__, [&] { free_now(reinterpret_cast<uint64_t>(pointer), {Allocation::pinned}); });
}

EXPORT CUresult cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned) {
  return call(__func__, [&] {
    require(pointer && bytes);
    const Allocation* below = driver().memory.nearest_below(reinterpret_cast<uint64_t>(pointer) + bytes - 1);
    require(!below || below->base + below->size <= reinterpret_cast<uint64_t>(pointer),
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    allocate_now(Allocation::registered, bytes, pointer);
  });
}

EXPORT CUresult cuMemHostUnregister(void* pointer) {
  return call(__func__, [&] { free_now(reinterpret_cast<uint64_t>(pointer), {Allocation::registered}); });
}

EXPORT CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* pointer, void* host, unsigned) {
  return call(__func__, [&] {
    require(driver().memory.find(reinterpret_cast<uint64_t>(host)));
    output(pointer) = reinterpret_cast<uint64_t>(host);
  });
}

EXPORT CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t bytes, CUstream handle) {
  return call(__func__, [&] {
    Stream& stream = stream_of(handle);
    output(pointer) = 0;
    forbid_implicit_capture(stream);
    if (stream.capture) require_valid(*stream.capture);
    if (!stream.capture) forbid_under_capture("allocates memory");
    if (!bytes) return;
    Allocation& allocation = allocate(Allocation::device, bytes, *stream.context);
    allocation.usable = false;
    allocation.pooled = true;
    *pointer = allocation.base;
    if (stream.capture) stream.capture->graph->allocations.push_back(allocation.base);
    enqueue(stream, set_usable(allocation.base, true));
  });
}

EXPORT CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream handle) {
  return call(__func__, [&] {
    Stream& stream = stream_of(handle);
    if (!pointer) return;
    allocation_at(pointer, {Allocation::device});
    if (!stream.capture) {
      forbid_under_capture("frees memory");
      return enqueue(stream, [pointer](Stream&) {
        release_allocation(pointer);
        return true;
      });
    }
    Graph& graph = *stream.capture->graph;
    if (!std::count(graph.allocations.begin(), graph.allocations.end(), pointer)) {
      reject(CUDA_ERROR_INVALID_VALUE, "a capture may free only memory that it allocated");
    }
    enqueue(stream, set_usable(pointer, false));
    graph.retained.emplace_back(nullptr, [pointer](void*) { release_allocation(pointer); });
  });
}

EXPORT CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* bytes, CUdeviceptr pointer) {
  return call(__func__, [&] {
    const Allocation* allocation = driver().memory.find(pointer);
    require(allocation, CUDA_ERROR_NOT_FOUND);
    if (base) *base = allocation->base;
    if (bytes) *bytes = allocation->size;
  });
}

EXPORT CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  return call(__func__, Needs::initialisation, [&] {
    require(driver().memory.find(pointer));
    read_attribute(value, attribute, pointer);
  });
}

EXPORT CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                       CUdeviceptr pointer) {
  return call(__func__, Needs::initialisation, [&] {
    require(attributes && values);
    for (unsigned index = 0; index < count; ++index) read_attribute(values[index], attributes[index], pointer);
  });
}
