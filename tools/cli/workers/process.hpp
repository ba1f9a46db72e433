#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/workers/channel.hpp"

namespace gemmtune::cli {

// This program again, as `gemmtune worker ARGUMENTS...`. It is a new program, not a fork, since a forked child cannot
// use CUDA. What it prints goes to our stderr.
class WorkerProcess {
 public:
  explicit WorkerProcess(const std::vector<std::string>& arguments);
  // Kills it, unless it has ended.
  ~WorkerProcess();

  Channel& channel() { return *channel_; }
  // Asks it to finish, and kills it after `patience_seconds`. Says how it ended.
  std::string end(double patience_seconds);
  // Whether someone ended it who knows nothing of its kernels, such as an operator or the out-of-memory killer.
  bool stopped_from_outside() const { return stopped_from_outside_; }

 private:
  pid_t pid_ = 0;
  bool stopped_from_outside_ = false;
  std::optional<Channel> channel_;
};

}  // namespace gemmtune::cli
