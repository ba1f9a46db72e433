// gemmtune-helper ROLE DESCRIPTOR: the program that the library and the command start, through base/helper.hpp.
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>

#include "base/helper.hpp"
#include "bench/measure.hpp"
#include "jit/protocol.hpp"
#include "jobs/background.hpp"
#include "jobs/tuning.hpp"
#include "jobs/worker.hpp"

namespace gemmtune {
namespace {

// A crash that the parent recovers from should leave no core file.
void compile(Channel& channel) {
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  jit::serve_compilations(channel);
}

struct Role {
  std::string_view name;
  void (*serve)(Channel&);
};

template <const jobs::WorkerRole& role>
Role worker() {
  return {role.name, [](Channel& channel) { jobs::serve_jobs(channel, role); }};
}

const std::array roles{
    Role{jit::compile_role, compile},
    worker<jobs::tuning_role>(),
    worker<jobs::background_role>(),
    worker<bench::measuring_role>(),
};

// Works while the main thread is stuck. The channel alone would not do, since the parent's forked children keep it
// open, and neither would PR_SET_PDEATHSIG, which fires when the thread that started us ends.
void end_with_parent(int descriptor) {
  std::thread([descriptor, parent = getppid()] {
    pollfd hang_up{descriptor, 0, 0};
    while (poll(&hang_up, 1, 200) <= 0 && getppid() == parent) {
    }
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

int run(int count, char** arguments) {
  // Never closed, so that the channel outlasts exit handlers and the watching thread.
  static Channel* const channel = new Channel(count == 3 ? std::atoi(arguments[2]) : -1);
  const auto* role = channel->descriptor() < 0 ? roles.end() : std::ranges::find(roles, arguments[1], &Role::name);
  if (role == roles.end()) {
    std::fputs("gemmtune-helper is started by the gemmtune library and command, not by hand.\n", stderr);
    return 2;
  }
  end_with_parent(channel->descriptor());
  channel->send(helper_greeting);
  role->serve(*channel);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace gemmtune

int main(int count, char** arguments) {
  try {
    return gemmtune::run(count, arguments);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gemmtune-helper: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
