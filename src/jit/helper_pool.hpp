// Compiling in helper processes, one source at a time in each, so that a hang or a crash is known to be that source's.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/helper.hpp"
#include "jit/backend.hpp"

namespace gemmtune::jit {

class HelperPool {
 public:
  // Has a first helper load the first of `libraries` that works. Throws HelperUnavailable, or
  // GEMMTUNE_ERROR_NO_COMPILER with the reason for each.
  explicit HelperPool(const std::vector<std::string>& libraries);

  const NvrtcRelease& release() const { return release_; }

  // Returns how many of `wanted` it dealt with. If no helper can be started, the rest are left to the caller.
  int compile(const Compilations& wanted);

 private:
  class Run;

  // An idle helper, or else a new one. Null if none can be started.
  std::unique_ptr<Helper> take();
  void put_back(std::unique_ptr<Helper> helper);

  NvrtcRelease release_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Helper>> idle_;  // with NVRTC loaded
};

}  // namespace gemmtune::jit
