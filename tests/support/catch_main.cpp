// The main of every Catch2 program. tests/CMakeLists.txt knows its status for a skip, and its words for an idle case.
#define CATCH_CONFIG_RUNNER
#include <cstdio>
#include <cstdlib>

#include "support/catch.hpp"
#include "support/skip.hpp"

#if __has_include(<catch2/reporters/catch_reporter_event_listener.hpp>)
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
using Listener = Catch::TestEventListenerBase;
#endif

namespace {

constexpr int skipped_status = 77;
bool skipped = false;

// Catch2's own warning also refuses a section that only prepares for the assertions after it.
class AssertionCounter : public Listener {
 public:
  using Listener::Listener;

  void testCaseStarting(const Catch::TestCaseInfo& info) override { name_ = info.name; }
  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    if (stats.totals.assertions.total() == 0) std::printf("This case asserted nothing: %s\n", name_.c_str());
  }

 private:
  std::string name_;
};

}  // namespace

CATCH_REGISTER_LISTENER(AssertionCounter)

void report_skip(const std::string& reason) {
  const char* setting = std::getenv("GEMMTUNE_TEST_SKIPS");
  const bool skips_are_allowed = setting == nullptr || std::string(setting) != "fail";
  INFO(reason);
  REQUIRE(skips_are_allowed);
  std::printf("skipped: %s\n", reason.c_str());
  skipped = true;
}

int main(int argc, char** argv) {
  const int failures = Catch::Session().run(argc, argv);
  if (failures != 0) return EXIT_FAILURE;
  return skipped ? skipped_status : EXIT_SUCCESS;
}
