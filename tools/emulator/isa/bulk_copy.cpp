// cp.async.bulk and the tensor memory accelerator: loads, multicast, stores and reductions.
#include "isa/isa.h"
#include "isa/number_format.h"
#include "machine/tensor_map.h"

namespace emulator {
namespace {

enum Flags : uint32_t { tensor = 1, multicast = 2, pair = 4 };

// The operands of every copy. A plain copy has its size where a tensor copy has its coordinates.
enum Slot { shared_slot, other_slot, barrier_slot, mask_slot, first_coordinate };

// 16 bytes of shared memory, of which the first `bytes` have a place in global memory.
struct Chunk {
  uint32_t offset, bytes;
  uint64_t address;
};

struct Copy {
  std::vector<Chunk> chunks;
  uint32_t counted_bytes = 0;
  Type element = Type::b8;
  bool nan_fill = false, round_to_tf32 = false;
};

TensorMap read_map(Warp& warp, int lane, uint64_t address) {
  if (address % 64)
    warp.fail(misaligned_address, format("misaligned: the tensor map at 0x%lx needs 64 bytes", address));
  TensorMap map{};
  const std::vector<std::byte>& parameters = warp.grid->launch.parameters;
  if (const uint64_t offset = address - window_of(Space::param); offset < parameters.size()) {
    if (offset + sizeof map <= parameters.size()) std::memcpy(&map, &parameters[offset], sizeof map);
  } else if (address >> window_shift) {
    warp.fail(illegal_address, "a tensor map must be in global or constant memory, or a __grid_constant__ parameter");
  } else {
    std::memcpy(&map, warp.grid->global.read(warp, lane, address, sizeof map), sizeof map);
  }
  const std::string rule = map.magic == TensorMap::valid ? map.broken_rule() : "it was never encoded";
  if (!rule.empty()) warp.fail(illegal_instruction, "invalid tensor map: " + rule);
  if ((map.flags & TensorMap::overreads) && warp.grid->launch.strict) {
    warp.fail(illegal_address, "bit 85 is set in the map of a tensor under 128 KiB, so the copy may read past it");
  }
  if (map.interleave || map.swizzle == TensorMap::swizzle_128_flip) {
    warp.fail(illegal_instruction, "interleaved and flipped tensor maps are not supported by the emulator");
  }
  return map;
}

uint32_t swizzled(uint32_t offset, const TensorMap& map) {
  if (map.swizzle == TensorMap::swizzle_128_atom_32) return offset ^ (offset >> 7 & 3) << 5;
  if (map.swizzle == TensorMap::swizzle_128_atom_64) return offset ^ (offset >> 7 & 1) << 6;
  return offset ^ (offset >> 7 & uint32_t(low_bits(map.swizzle))) << 4;
}

Copy tensor_copy(Warp& warp, const Instruction& instruction, int lane, uint32_t start, bool store) {
  const TensorMap map = read_map(warp, lane, warp.address(instruction[other_slot], lane));
  const uint32_t rank = instruction.count - first_coordinate;
  if (rank != map.rank)
    warp.fail(illegal_instruction, format("a %ud copy with a tensor map of rank %u", rank, map.rank));
  if (start % 128) warp.fail(misaligned_address, format("misaligned: the tile at 0x%x needs 128 bytes", start));
  int64_t corner[5];
  uint32_t counts[5], rows = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    corner[axis] = warp.row<int32_t>(instruction[first_coordinate + axis])[lane];
    if (store && corner[axis] < 0)
      warp.fail(illegal_instruction, "a tensor store cannot start at a negative coordinate");
    counts[axis] = (map.box[axis] + map.element_strides[axis] - 1) / map.element_strides[axis];
    if (axis > 0) rows *= counts[axis];
  }
  const int64_t bits = map.global_bits(), per_chunk = 128 / map.shared_bits();
  if (corner[0] * bits % 128) {
    warp.fail(illegal_instruction, format("the inner coordinate %ld does not fall on 16 bytes", corner[0]));
  }
  const uint32_t row_bytes = map.box[0] * map.shared_bits() / 8, pitch = std::max(row_bytes, map.swizzle_span());
  if (uint64_t{rows} * pitch > warp.block->shared.end())
    warp.fail(illegal_address, "out of bounds: the box is larger than shared memory");

  Copy copy{.counted_bytes = uint32_t(rows * map.box[0] * bits / 8),
            .element = map.element(),
            .nan_fill = map.nan_fill != 0,
            .round_to_tf32 = map.data_type == TensorMap::tfloat32 || map.data_type == TensorMap::tfloat32_ftz};
  copy.chunks.reserve(rows * row_bytes / 16);
  for (uint32_t row = 0; row < rows; ++row) {
    uint64_t address = map.address;
    bool inside = true;
    for (uint32_t axis = 1, rest = row; axis < rank; rest /= counts[axis++]) {
      const int64_t index = corner[axis] + int64_t{rest % counts[axis]} * map.element_strides[axis];
      inside &= index >= 0 && uint64_t(index) < map.dimensions[axis];
      address += index * map.strides[axis - 1];
    }
    int64_t column = corner[0];
    for (uint32_t byte = 0; byte < row_bytes; byte += 16, column += per_chunk) {
      const int64_t elements =
          inside && column >= 0 ? std::clamp<int64_t>(int64_t(map.dimensions[0]) - column, 0, per_chunk) : 0;
      copy.chunks.push_back(
          {swizzled(start + row * pitch + byte, map), uint32_t(elements * bits / 8), address + column * bits / 8});
    }
  }
  return copy;
}

Copy describe_copy(Warp& warp, const Instruction& instruction, int lane, uint32_t start, bool store) {
  if (instruction.flags & tensor) return tensor_copy(warp, instruction, lane, start, store);
  const uint32_t bytes = warp.row(instruction[first_coordinate])[lane];
  const uint64_t address = warp.address(instruction[other_slot], lane);
  if ((bytes | address | start) % 16) {
    warp.fail(misaligned_address, format("misaligned: a bulk copy of %u bytes between 0x%x and 0x%lx; all go in 16s",
                                         bytes, start, address));
  }
  if (bytes > warp.block->shared.end())
    warp.fail(illegal_address, format("out of bounds: a bulk copy of %u bytes", bytes));
  Copy copy{.counted_bytes = bytes, .element = instruction.type};
  for (uint32_t byte = 0; byte < bytes; byte += 16) copy.chunks.push_back({start + byte, 16, address + byte});
  return copy;
}

void count_traffic(const Copy& copy, uint64_t& sectors, uint64_t& bytes) {
  uint64_t last = 0;
  for (const Chunk& chunk : copy.chunks) {
    if (chunk.bytes && std::exchange(last, chunk.address / 32) != chunk.address / 32) ++sectors;
    bytes += chunk.bytes;
  }
}

void deliver(const Copy& copy, const std::vector<const std::byte*>& sources, SharedMemory& shared) {
  for (size_t index = 0; index < sources.size(); ++index) {
    const Chunk& chunk = copy.chunks[index];
    std::byte* target = shared.data(chunk.offset);
    if (chunk.bytes) std::memcpy(target, sources[index], chunk.bytes);
    std::memset(target + chunk.bytes, copy.nan_fill ? poison : 0, 16 - chunk.bytes);
    for (uint32_t word = 0; copy.round_to_tf32 && word < chunk.bytes / 4; ++word) {
      uint32_t& value = reinterpret_cast<uint32_t*>(target)[word];
      value = uint32_t(from_double(to_double(value, Type::f32), Type::tf32));
    }
  }
}

// Claims the copy's chunks in the block of `rank` for the barrier, and returns that block's memory.
SharedMemory& claim(Warp& warp, Lanes self, const Copy& copy, uint32_t rank, Mbarrier& barrier, uint32_t flags = 0) {
  uint32_t last = copy.chunks.empty() ? reserved_shared_bytes : 0;
  for (const Chunk& chunk : copy.chunks) last = std::max(last, chunk.offset);
  Block& block = *warp.locate_shared(self, rank << rank_shift | last, 16, Space::cluster).block;
  Access access = barrier.completion(warp, self);
  access.bytes = 0xFFFF;
  access.flags = flags;
  const Observer observer = warp.order.observer(self);
  for (const Chunk& chunk : copy.chunks) block.shared.async_write(warp, observer, chunk.offset, access);
  block.work.shared_wavefronts += copy.chunks.size() / 8;
  block.visits.erase({warp.order.agent(), self});
  if (&block != &barrier.block()) block.visits[{access.agent, all_lanes}] = access;
  return block.shared;
}

void load(Warp& warp, const Instruction& instruction) {
  for (const int lane : each(warp.active)) {
    const Lanes self = 1U << lane;
    const auto address = uint32_t(warp.address(instruction[shared_slot], lane));
    const auto barrier_address = uint32_t(warp.address(instruction[barrier_slot], lane));
    const uint32_t start = warp.locate_shared(self, address, 16, instruction.space).offset;
    const auto copy = std::make_shared<const Copy>(describe_copy(warp, instruction, lane, start, false));
    auto sources = std::make_shared<std::vector<const std::byte*>>();
    sources->reserve(copy->chunks.size());
    for (const Chunk& chunk : copy->chunks) {
      sources->push_back(chunk.bytes ? warp.grid->global.read(warp, lane, chunk.address, chunk.bytes) : nullptr);
    }
    count_traffic(*copy, warp.block->work.load_sectors, warp.block->work.load_bytes);

    const Lanes ranks = instruction.flags & multicast ? uint16_t(warp.get(instruction[mask_slot], lane))
                                                      : 1U << (address >> rank_shift);
    if (!ranks || ranks >> warp.cluster->blocks.size()) {
      warp.fail(illegal_instruction,
                format("the multicast mask 0x%x does not fit a cluster of %zu", ranks, warp.cluster->blocks.size()));
    }
    const uint32_t named = barrier_address >> rank_shift;
    if (!(instruction.flags & multicast) && (named ^ address >> rank_shift) > (instruction.flags & pair ? 1U : 0U)) {
      warp.fail(illegal_address, "the tile and its mbarrier are in different blocks");
    }
    for (const uint32_t rank : each(ranks)) {
      // With .cta_group::2, the barrier's address chooses which block of each pair is signalled.
      const uint32_t signalled = instruction.flags & pair ? (rank & ~1U) | (named & 1) : rank;
      Mbarrier& barrier =
          Mbarrier::at(warp, self, signalled << rank_shift | uint32_t(barrier_address & low_bits(rank_shift)));
      SharedMemory& shared = claim(warp, self, *copy, rank, barrier);
      barrier.add_transfer(warp, copy->counted_bytes, [copy, sources, &shared] { deliver(*copy, *sources, shared); });
    }
  }
}

// Reads a chunk of the warp's own block on behalf of the asynchronous agent of `access`.
const std::byte* read_chunk(Warp& warp, Lanes self, uint32_t offset, uint32_t bytes, Access access) {
  SharedMemory& shared = warp.block->shared;
  warp.locate_shared(self, warp.block->rank << rank_shift | offset, 16, Space::shared);
  access.bytes = byte_mask(0, bytes);
  shared.check_async_read(warp, warp.order.observer(self), offset, access);
  shared.granule(offset).record_read(access);
  return shared.data(offset);
}

void copy_between_blocks(Warp& warp, const Instruction& instruction) {
  for (const int lane : each(warp.active)) {
    const Lanes self = 1U << lane;
    const SharedLocation target =
        warp.locate_shared(self, uint32_t(warp.address(instruction[shared_slot], lane)), 16, Space::cluster);
    Mbarrier& barrier = Mbarrier::at(warp, self, uint32_t(warp.address(instruction[barrier_slot], lane)));
    if (&barrier.block() != target.block)
      warp.fail(illegal_address, "the target and its mbarrier are in different blocks");
    const Copy copy = describe_copy(warp, instruction, lane, target.offset, false);
    const Access completion = barrier.completion(warp, self);
    std::vector<std::byte> data;
    std::vector<uint16_t> defined;
    for (const Chunk& chunk : copy.chunks) {
      const uint32_t offset = warp.locate_shared(self, uint32_t(chunk.address), 16, Space::shared).offset;
      const std::byte* source = read_chunk(warp, self, offset, 16, completion);
      data.insert(data.end(), source, source + 16);
      defined.push_back(warp.block->shared.granule(offset).defined);
    }
    warp.block->visits[{completion.agent, all_lanes}] = completion;
    SharedMemory& shared =
        claim(warp, self, copy, target.block->rank, barrier, instruction.mode == reduce_exch ? 0 : Access::strong);
    for (size_t index = 0; index < defined.size(); ++index)
      shared.granule(copy.chunks[index].offset).defined = defined[index];
    barrier.add_transfer(warp, copy.counted_bytes, [&instruction, data, to = shared.data(target.offset)] {
      reduce_bytes(Reduction(instruction.mode), instruction.type, to, data.data(), uint32_t(data.size()));
    });
  }
}

BulkGroups& groups_of(Warp& warp, int lane) {
  const auto [entry, added] = warp.bulk_groups.try_emplace(lane);
  if (added) {
    entry->second.reads = warp.cluster->new_agent();
    entry->second.writes = warp.cluster->new_agent();
  }
  return entry->second;
}

void store(Warp& warp, const Instruction& instruction) {
  const auto operation = Reduction(instruction.mode);
  for (const int lane : each(warp.active)) {
    const Lanes self = 1U << lane;
    const uint32_t start =
        warp.locate_shared(self, uint32_t(warp.address(instruction[shared_slot], lane)), 16, Space::shared).offset;
    const Copy copy = describe_copy(warp, instruction, lane, start, true);
    BulkGroups& groups = groups_of(warp, lane);
    Access reading = warp.stamp(all_lanes),
           writing = warp.stamp(all_lanes, operation == reduce_exch ? 0 : Access::strong);
    reading.agent = groups.reads;
    writing.agent = groups.writes;
    reading.time = writing.time = groups.last_used = groups.committed + 1;
    groups.line = instruction.line;

    struct Piece {
      std::byte* target;
      uint32_t bytes;
      std::byte data[16];
    };
    std::vector<Piece> pieces;
    for (const Chunk& chunk : copy.chunks) {
      if (!chunk.bytes) continue;
      const std::byte* source = read_chunk(warp, self, chunk.offset, chunk.bytes, reading);
      if (byte_mask(0, chunk.bytes) & ~warp.block->shared.granule(chunk.offset).defined) {
        note_uninitialised_read(warp, chunk.offset);
        fail_undefined_result(warp);
      }
      pieces.push_back(
          {warp.grid->global.write(warp, lane, chunk.address, chunk.bytes, writing, nullptr), chunk.bytes});
      std::memcpy(pieces.back().data, source, 16);
    }
    count_traffic(copy, warp.block->work.store_sectors, warp.block->work.store_bytes);
    warp.block->work.shared_wavefronts += copy.chunks.size() / 8;
    groups.pending.emplace_back(writing.time, [pieces = std::move(pieces), operation, type = copy.element] {
      for (const Piece& piece : pieces) {
        if (operation == reduce_exch) {
          std::memcpy(piece.target, piece.data, piece.bytes);
        } else {
          reduce_bytes(operation, type, piece.target, piece.data, piece.bytes);
        }
      }
    });
  }
  warp.cluster->made_progress();
}

void commit_group(Warp& warp, const Instruction&) {
  for (auto& [lane, groups] : warp.bulk_groups) groups.committed += warp.active >> lane & 1;
}

// `mode` is .read: only the sources are free again.
void wait_group(Warp& warp, const Instruction& instruction) {
  for (auto& [lane, groups] : warp.bulk_groups) {
    if (!(warp.active >> lane & 1) || groups.committed <= instruction.size) continue;
    const Time complete = groups.committed - instruction.size;
    warp.order.learn(1U << lane, groups.reads, complete);
    if (instruction.mode) continue;
    warp.order.learn(1U << lane, groups.writes, complete);
    for (; !groups.pending.empty() && groups.pending.front().first <= complete; groups.pending.pop_front()) {
      groups.pending.front().second();
    }
  }
}

}  // namespace

void decode_bulk_copy(Decoder& d, bool reduce) {
  d.require_capability(90);
  Instruction& instruction = d.instruction();
  if (const int group = d.choose({"commit_group", "wait_group"}); group >= 0) {
    instruction.run = group ? wait_group : commit_group;
    instruction.mode = d.take("read");
    instruction.size = group ? d.immediate(0) : 0;
    return;
  }
  if (d.take("tensor")) instruction.flags |= tensor;
  const size_t rank = instruction.flags & tensor ? 1 + d.choose_one({"1d", "2d", "3d", "4d", "5d"}) : 0;
  d.take_cache_hints();
  d.ignore({"tile", "L2", "cta_group::1"});
  const Space to = d.take_space(), from = d.take_space();
  if (d.take("prefetch")) {
    instruction.run = do_nothing;
    return;
  }
  if (d.take("multicast::cluster")) instruction.flags |= multicast;
  if (d.take("cta_group::2")) {
    d.require_specific_target(100, 119);
    instruction.flags |= pair;
  }
  instruction.mode = reduce ? take_reduction(d) : reduce_exch;
  instruction.type = reduce && !rank ? d.take_type() : Type::b64;
  d.take("noftz");
  const bool stores = to == Space::global;
  d.choose_one({stores ? "bulk_group" : "mbarrier::complete_tx::bytes"});
  instruction.space = to;
  instruction.run = stores ? store : from == Space::global ? load : copy_between_blocks;

  const size_t barrier = rank ? 2 : 3;
  d.address(stores);
  d.address(!stores);
  if (stores) {
    d.constant(0, Type::u32);
  } else {
    d.address(barrier);
  }
  if (instruction.flags & multicast) {
    d.source(barrier + 1, Type::b16);
  } else {
    d.constant(0, Type::b16);
  }
  if (!rank) return d.source(2, Type::u32);
  if (d.argument(!stores).items.size() != rank) d.refuse(format("expected %zu coordinates", rank));
  for (const Argument& coordinate : d.argument(!stores).items) d.source(coordinate, Type::s32);
}

}  // namespace emulator
