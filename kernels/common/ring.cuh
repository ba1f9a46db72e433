// The stages between a TMA producer and its consumers, each with a `full` and an `empty` mbarrier.
//
// To wait is mbarrier.try_wait.parity, to expect is mbarrier.arrive.expect_tx, and to release is mbarrier.arrive.
#pragma once

#include "common/cluster.cuh"
#include "common/mbarrier.cuh"

// One thread's position in the ring.
template <int Stages>
class Ring {
 public:
  static constexpr int barrier_bytes = 16 * Stages;

  DEVICE explicit Ring(unsigned barriers) : barriers_(barriers) {}

  // By one thread, before a barrier of all that use the ring. A stage is empty after `releases` arrivals, and full
  // after `fills` and the bytes that they announce.
  DEVICE void initialise(int releases, int fills = 1) const {
#pragma unroll
    for (int stage = 0; stage < Stages; ++stage) {
      initialise_barrier(full(stage), fills);
      initialise_barrier(empty(stage), releases);
    }
    fence_barrier_initialisation();
  }

  DEVICE unsigned stage() const { return stage_; }

  DEVICE void advance() {
    if (++stage_ == Stages) stage_ = 0, phase_ ^= 1;
  }

  DEVICE void skip(unsigned stages) {
    stage_ += stages;
    phase_ ^= stage_ / Stages & 1;
    stage_ %= Stages;
  }

  DEVICE unsigned full_barrier() const { return full(stage_); }
  DEVICE unsigned empty_barrier() const { return empty(stage_); }

  // A new barrier counts as having finished the phase before its first, so the first lap does not wait.
  DEVICE void wait_until_empty() const { wait_for_phase(empty(stage_), phase_ ^ 1); }

  // For one thread of the producer, once the stage is empty. Returns the barrier that its copies must complete.
  DEVICE unsigned expect(int bytes) const {
    expect_bytes(full(stage_), bytes);
    return full(stage_);
  }

  // Counts as one fill, once this thread's cp.async copies so far have landed.
  DEVICE void commit_own_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(full(stage_)) : "memory");
  }

  // For the producer, after its last stage. With multicast, the block must outlive the other blocks' releases.
  DEVICE void drain() {
#pragma unroll 1
    for (int i = 0; i < Stages; ++i, advance()) wait_for_phase(empty(stage_), phase_ ^ 1);
  }

  DEVICE void wait_until_full() const { wait_for_phase(full(stage_), phase_); }

  // By a whole warp.
  DEVICE void release() const {
    if (lane() == 0) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(empty(stage_)) : "memory");
  }

  // By a whole warp, when only the cluster's first block fills the stages.
  DEVICE void release_to_first_block() const {
    const unsigned remote = in_block(empty(stage_), 0);
    if (lane() == 0) asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory");
  }

 private:
  template <int Blocks>
  friend class HeldStage;

  DEVICE unsigned full(unsigned stage) const { return barriers_ + 16 * stage; }
  DEVICE unsigned empty(unsigned stage) const { return full(stage) + 8; }

  const unsigned barriers_;
  unsigned stage_ = 0, phase_ = 0;
};

// The stage that a consumer warp has yet to release. With multicast, each block that writes the stage must hear of
// that: those of the cluster's `Blocks` whose bit is set in `writers`.
template <int Blocks>
class HeldStage {
 public:
  template <int Stages>
  DEVICE HeldStage(const Ring<Stages>& ring, unsigned writers) : first_(ring.empty(0)) {
    if constexpr (Blocks > 1) first_ = in_block(first_, lane() % Blocks);
    if ((writers >> lane() & 1) == 0) first_ = 0;
    pitch_ = kept(first_ == 0 ? 0 : 16);
    first_ = kept(first_);
  }

  DEVICE void hold(unsigned stage) { held_ = first_ + pitch_ * stage; }

  // Does nothing if no stage is held.
  DEVICE void release() {
    if (held_ != 0) {
      if constexpr (Blocks == 1) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(held_) : "memory");
      if constexpr (Blocks > 1) asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(held_) : "memory");
    }
    held_ = 0;
  }

 private:
  unsigned first_, pitch_, held_ = 0;  // a lane tells one block, or with 0 none
};
