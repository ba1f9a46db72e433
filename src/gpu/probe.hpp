#pragma once

#include <cuda.h>

#include <optional>

#include "model/device.hpp"

namespace gemmtune::gpu {

int device_count();

// Throws a message that says how many GPUs there are.
CUdevice device_handle(int ordinal);

// The GPU of the current CUDA context.
int current_ordinal();

// Whether the GPU of the current CUDA context has stream-ordered allocation, which virtual GPUs may lack.
bool has_memory_pools();

// The GPU that holds this memory, if one can address it.
std::optional<int> ordinal_of(CUdeviceptr pointer);

// What the driver reports about a GPU, with the rest from the registry or derived. Makes no CUDA context.
Device probe(int ordinal);

}  // namespace gemmtune::gpu
