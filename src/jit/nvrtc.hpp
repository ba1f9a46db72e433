// libnvrtc, opened at run time.
#pragma once

#include <memory>
#include <string>

#include "jit/compiler.hpp"

namespace gemmtune::jit {

class Nvrtc {
 public:
  // One for each path, for the life of the process. An empty path searches. Throws GEMMTUNE_ERROR_NO_COMPILER.
  static const Nvrtc& open(const std::string& path);

  // With the patch level, such as "13.0.88".
  const std::string& version() const { return version_; }

  // Such as 1208 for 12.8.
  int release() const { return release_; }

  bool has_target(const std::string& arch) const;

  // Covers the compiler, its options, the target and every line of source, and no path.
  std::string key(const Source& source) const;

  // A source that it refuses gives an error. A failure of NVRTC itself, such as running out of memory, throws.
  Compiled compile(const Source& source) const;

 private:
  struct Calls;

  explicit Nvrtc(void* library);
  std::vector<std::string> options(const std::string& arch) const;

  std::shared_ptr<const Calls> calls_;
  std::vector<int> architectures_;
  int release_ = 0;
  std::string version_;
};

}  // namespace gemmtune::jit
