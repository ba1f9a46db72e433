// Removes each barrier, wait and fence from the kernels, one at a time. The emulator must notice every removal, or the
// table below must say why that one is not needed for a right answer.
//
// Each such statement is put under a condition that a patch to the PTX can switch off, so a case is compiled only once.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <regex>
#include <sstream>

#include "base/error.hpp"
#include "cases.hpp"
#include "catalog/source.hpp"
#include "catalog/support.hpp"
#include "common/arguments.h"
#include "support/catch.hpp"

using namespace gemmtune;
using namespace gemmtune::test;

namespace {

// By file, statement, and which of the file's equal statements it is.
const std::map<std::string, std::string> not_needed = {
    {"hopper/hopper.cu __syncwarp #1", "rejoins a warp before an aligned barrier, as the end of the branch also does"},
    {"hopper/hopper.cu __syncwarp #2", "the same"},
    {"hopper/hopper.cu __syncwarp #3", "the same"},
    {"hopper/hopper.cu sync_cluster #3", "the producer has nothing to order, and a warp that exits counts as arrived"},
    {"hopper/hopper.cu sync_cluster #4", "the same"},
    {"blackwell/blackwell.cu __syncwarp #1", "the aligned wait for the loads has just joined the lanes"},
    {"blackwell/blackwell.cu __syncwarp #2",
     "rejoins a warp before an aligned instruction, as the end of the branch also does"},
    {"blackwell/blackwell.cu __syncwarp #3", "the same"},
    {"blackwell/blackwell.cu __syncwarp #4", "the same"},
    {"blackwell/blackwell.cu sync_cluster #2", "the manual asks for it, but a cluster's blocks are launched together"},
    {"blackwell/blackwell.cu sync_cluster #3",
     "these warps have nothing to order, and one that exits counts as arrived"},
    {"blackwell/blackwell.cu ring.drain #1",
     "matters only if commits arrive out of order, which the emulator's never do"},
    {"blackwell/blackwell.cu fence_after_sync #3",
     "freeing tensor memory is synchronous, so the barrier alone orders it"},
    {"common/reduction.cuh __syncwarp #2", "the shuffle after it holds the lanes back too, and their loads bypass L1"},
};

std::string switch_text(const std::string& site, int on) { return format(", {}; // {}", on, site); }

struct Instrumented {
  std::map<std::string, std::string> files;
  std::vector<std::string> sites;

  std::string_view add(const SourceFile& file) {
    static const std::regex statement(
        R"((^ +|[)>{] |ring_?\.)(ring_?\.|accumulators_?\.|lease\.)?()"
        R"((__sync|sync_|signal_threads|wait_for_|wait_until|commit_)"
        R"(|publish_to|begin_wgmmas|follow_previous|release|drain|fence_)[\w<> :-]*\([^;{]*\))"
        R"re(|wait\(empty[^;]*|asm volatile\("(fence\.mbarrier|cp\.async\.bulk\.commit)[^"]*"[^;]*);)re");
    const auto [entry, is_new] = files.try_emplace(std::string(file.path));
    if (!is_new) return entry->second;
    std::istringstream lines{std::string(file.text)};
    std::map<std::string, int> seen;
    for (std::string line; std::getline(lines, line); entry->second += line + "\n") {
      std::smatch match;
      if (!std::regex_search(line, match, statement)) continue;
      const std::string call = match.str(2) + match.str(3);
      std::string name = call.substr(0, call.find_first_of("(<"));
      if (name == "asm volatile") name = match.str(5);
      const std::string& site = sites.emplace_back(format("{} {} #{}", file.path, name, ++seen[name]));
      line = format(R"({}{}{{ int on; asm volatile("mov.u32 %0{}." : "=r"(on)); if (on) {}; }}{})",
                    match.prefix().str(), match.str(1), switch_text(site, 1), call, match.suffix().str());
    }
    return entry->second;
  }
};

struct Built {
  Case chosen;
  Recipe recipe;
  std::vector<jit::BinaryPointer> binaries;
};

// Block scales are the only input that is read before the first tile arrives. A kernel that zeroes the first of them
// goes ahead of the GEMM, so that reading it early is a fault.
void add_writer_of_scales(Recipe& recipe, const Device& card) {
  recipe.steps.insert(recipe.steps.begin(),
                      {.source = catalog::make_source("common/clear.cu", "gemmtune_clear", card.arch, {}),
                       .blocks = 1,
                       .threads = 32,
                       .bind = [](const Call& call, Binding& binding) {
                         binding.set(kernel::ClearArguments{call.scale_a.address, 1});
                       }});
}

// A fault ends a process's use of the GPU, so each run has a process of its own. This one never opens the driver.
bool passes(const Built& built, const std::string& removed, int seed) {
  if (fork() == 0) {
    setenv("GEMMTUNE_EMULATOR_SEED", std::to_string(seed).c_str(), 1);
    if (!removed.empty()) close(STDERR_FILENO);
    std::vector<jit::BinaryPointer> binaries;
    for (const jit::BinaryPointer& binary : built.binaries) {
      std::string ptx = binary->ptx;
      const std::string on = switch_text(removed, 1) + ".";
      for (auto at = ptx.find(on); at != std::string::npos; at = ptx.find(on, at)) ptx[at + 2] = '0';
      binaries.push_back(jit::make_binary("", ptx, ""));
    }
    try {
      if (!device().emulated) _exit(2);  // a mutant could hang a card
      Random random(seed);
      HostOperands operands = make_operands(built.chosen.problem, random);
      if (is_block(operands.problem.scale_a)) write_element(operands.scale_a, 0, Type::f32, 0);
      _exit(find_error(operands, run(operands, built.recipe, binaries, true)) ? 1 : 0);
    } catch (const Error& error) {
      _exit(error.status() == GEMMTUNE_ERROR_DEVICE ? 1 : 2);
    }
  }
  int status = 0;
  wait(&status);
  REQUIRE(WIFEXITED(status));
  REQUIRE(WEXITSTATUS(status) < 2);
  return WEXITSTATUS(status) == 0;
}

bool reaches(const Built& built, const std::string& site) {
  return std::ranges::any_of(built.binaries, [&](const jit::BinaryPointer& binary) {
    return binary->ptx.find(switch_text(site, 1) + ".") != std::string::npos;
  });
}

}  // namespace

TEST_CASE("no barrier, wait or fence can be removed unnoticed", "[.][mutation]") {
  const char* model = std::getenv("GEMMTUNE_EMULATOR_DEVICE");
  Device card = registry_device(model != nullptr ? model : "h100-sxm");
  card.sms = setting("GEMMTUNE_EMULATOR_SMS", card.sms);
  Instrumented instrumented;
  std::vector<Built> all;
  // Hopper runs every older kernel. A Blackwell card adds only its own.
  const bool blackwell = catalog::has_blackwell_kernels(card);
  for (const Case& chosen : feature_cases(card)) {
    if (blackwell && !catalog::check(registry_device("h100-sxm"), chosen.problem, chosen.variant)) continue;
    Built& built = all.emplace_back(Built{chosen, catalog::recipe(card, chosen.problem, chosen.variant)});
    if (is_block(chosen.problem.scale_a)) add_writer_of_scales(built.recipe, card);
    for (Step& step : built.recipe.steps) {
      for (SourceFile& file : step.source.includes) file.text = instrumented.add(file);
    }
    built.binaries = compiler().compile_all(jit::sources(built.recipe));
    INFO(describe(chosen.variant));
    REQUIRE(passes(built, "", 1));
  }
  std::ranges::stable_sort(all, {}, [](const Built& built) { return flops(built.chosen.problem); });

  for (const std::string& site : instrumented.sites) {
    // The files that all tiled kernels share are Hopper's to prove, since its cases reach all of them.
    if (blackwell && site.starts_with("common/") && !site.starts_with("common/expand")) continue;
    bool reached = false, caught = false;
    for (const Built& built : all) {
      // Blackwell's cases are slow, so an excused statement gets only the smallest.
      if (caught || !reaches(built, site) || (blackwell && reached && not_needed.contains(site))) continue;
      reached = true;
      caught = !passes(built, site, 1);
    }
    INFO(site);
    CHECK(reached);
    CHECK(caught != not_needed.contains(site));
  }
  CHECK(instrumented.sites.size() >= (blackwell ? 15 : 40));
  for (const auto& [site, reason] : not_needed) {
    if (instrumented.files.contains(site.substr(0, site.find(' '))))
      CHECK(std::ranges::count(instrumented.sites, site) == 1);
  }
}
