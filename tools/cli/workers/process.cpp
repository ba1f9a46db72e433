#include "cli/workers/process.hpp"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "cli/progress.hpp"

namespace gemmtune::cli {
namespace {

// A process that is stuck in the driver may ignore even SIGKILL, and must not hold up the run.
constexpr double seconds_to_die = 10;

std::optional<int> wait_for(pid_t pid, double seconds) {
  const Clock::time_point start = Clock::now();
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (seconds_since(start) >= seconds) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return status;
}

}  // namespace

WorkerProcess::WorkerProcess(const std::vector<std::string>& arguments) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    fail(GEMMTUNE_ERROR_INTERNAL, "cannot make a channel to a worker: {}", std::strerror(errno));
  }
  channel_.emplace(ends[0]);
  const Channel theirs(ends[1]);

  std::vector<std::string> words{std::filesystem::read_symlink("/proc/self/exe"), "worker"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.descriptor(), worker_descriptor);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = posix_spawn(&pid_, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(GEMMTUNE_ERROR_INTERNAL, "cannot start {} as a worker: {}", words[0], std::strerror(error));
}

WorkerProcess::~WorkerProcess() {
  if (pid_ != 0) end(0);
}

std::string WorkerProcess::end(double patience_seconds) {
  const pid_t pid = std::exchange(pid_, 0);
  shutdown(channel_->descriptor(), SHUT_WR);
  const std::optional<int> status = wait_for(pid, patience_seconds);
  if (!status) {
    kill(pid, SIGKILL);
    wait_for(pid, seconds_to_die);
    return "was killed";
  }
  if (!WIFSIGNALED(*status)) return format("exited with status {}", WEXITSTATUS(*status));
  const int number = WTERMSIG(*status);
  stopped_from_outside_ = number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP;
  return format("died of signal {} ({})", number, strsignal(number));
}

}  // namespace gemmtune::cli
