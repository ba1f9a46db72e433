// The contract of every kernel in the catalog: each element of D is the rounded float64 answer, and nothing else is
// touched. GEMMTUNE_TEST_ROUNDS draws that many sets of random cases, from GEMMTUNE_TEST_SEED on.
// GEMMTUNE_TEST_SECONDS draws further sets while they fit into that time. No set is ever cut short.
#include <chrono>
#include <set>

#include "cases.hpp"
#include "journal.hpp"
#include "packed_cases.hpp"
#include "support/catch.hpp"

using namespace gemmtune;
using namespace gemmtune::test;

namespace {

using Clock = std::chrono::steady_clock;

const auto started = Clock::now();

// Empty if the case keeps the contract at each of its sizes.
std::string breach(const Case& original, Random random, int sizes) {
  for (int size = 0; size < sizes; ++size) {
    const Case chosen = size == 0 ? original : resized(device(), original, random);
    const HostOperands operands = make_operands(chosen.problem, random);
    std::optional<std::string> reason;
    try {
      reason = find_error(operands, run(operands, chosen.variant));
    } catch (const Error& error) {
      reason = error.what();
    }
    if (reason) return name_of(chosen) + ": " + *reason;
  }
  return "";
}

std::string key_of(const std::string& set, size_t index) { return format("{}, case {}", set, index); }

void hold_to_contract(const std::string& set, const std::vector<Case>& cases, uint64_t seed, int sizes = 3) {
  std::vector<size_t> due;
  std::vector<Case> due_cases;
  for (size_t index = 0; index < cases.size(); ++index) {
    const std::string key = key_of(set, index);
    if (!journal().has("planned", key)) journal().write("planned", key);
    if (journal().has("started", key) || journal().postpones(cases[index].variant.kernel)) continue;
    due.push_back(index);
    due_cases.push_back(cases[index]);
  }
  compile(due_cases);
  for (const size_t index : due) {
    const std::string key = key_of(set, index);
    INFO(key);
    journal().write("started", key);
    const std::string reason = breach(cases[index], Random(seed * 1000 + index), sizes);
    journal().write(reason.empty() ? "passed" : "failed", key, reason);
    CHECK(reason == "");
  }
}

}  // namespace

TEST_CASE("each code path keeps the contract", "[features]") {
  hold_to_contract("features", feature_cases(device()), 0);
}

TEST_CASE("a block that gets no work does no harm") {
  const std::vector<Case> cases = feature_cases(device());
  compile(cases);
  Random random(1);
  for (const Case& chosen : cases) {
    // The smaller cases reach every kernel and every way of splitting K.
    if (flops(chosen.problem) > 1e8) continue;
    INFO(name_of(chosen));
    Recipe recipe = catalog::recipe(device(), chosen.problem, chosen.variant);
    Step& step = recipe.steps.back();
    // More blocks than any of these cases has units of work.
    step.blocks += step.cluster * (step.persistent ? 40 : 2);
    step.persistent = false;
    const HostOperands operands = make_operands(chosen.problem, random);
    const Bytes result = run(operands, recipe, compiler().compile_all(jit::sources(recipe)), true);
    CHECK(find_error(operands, result).value_or("") == "");
  }
}

TEST_CASE("every type keeps the contract in every layout") {
  const int first = setting("GEMMTUNE_TEST_SEED", 1), rounds = setting("GEMMTUNE_TEST_ROUNDS", 1);
  const auto end = started + std::chrono::seconds(setting("GEMMTUNE_TEST_SECONDS", 0));
  Clock::duration latest{};
  for (int seed = first;; ++seed) {
    const std::string set = format("seed {}", seed);
    const auto now = Clock::now();
    if (seed >= first + rounds && now + latest > end && !journal().has("planned", key_of(set, 0))) break;
    hold_to_contract(set, random_cases(device(), 1000 * seed + device().capability_minor), seed);
    hold_to_contract(set + " of groups and gates", random_form_cases(device(), 1000 * seed + device().capability_major),
                     seed);
    hold_to_contract(set + " of packed weights", random_packed_cases(device(), 1000 * seed + device().capability_major),
                     seed, 2);
    latest = Clock::now() - now;
  }
}

TEST_CASE("more groups and gates keep the contract", "[.][forms]") {
  for (int seed = setting("GEMMTUNE_TEST_SEED", 1), rounds = setting("GEMMTUNE_TEST_ROUNDS", 4); rounds > 0;
       --rounds, ++seed) {
    hold_to_contract(format("forms {}", seed), random_form_cases(device(), seed), seed);
  }
}

TEST_CASE("more packed weights keep the contract", "[.][packed]") {
  std::vector<Case> features = feature_cases(device());
  std::erase_if(features, [](const Case& each) { return !is_packed(each.problem.b.type); });
  hold_to_contract("packed features", features, 0);
  for (int seed = setting("GEMMTUNE_TEST_SEED", 1), rounds = setting("GEMMTUNE_TEST_ROUNDS", 4); rounds > 0;
       --rounds, ++seed) {
    hold_to_contract(format("packed {}", seed), random_packed_cases(device(), seed), seed);
  }
}

TEST_CASE("every size of group keeps the contract", "[.][packed]") {
  std::vector<Case> cases;
  for (const auto& [problem, text] : plane_rows()) {
    const Variant variant = parse_variant(text);
    if (!catalog::check(device(), problem, variant)) cases.push_back({problem, variant});
  }
  REQUIRE(cases.size() >= 35);
  hold_to_contract("groups of weights", cases, 0);
}

TEST_CASE("every mix of types keeps the contract", "[.][matrix]") {
  hold_to_contract("matrix", matrix_cases(device()), 1, 1);
}

TEST_CASE("the feature cases name every kernel") {
  std::set<std::string> named;
  for (const Case& each : feature_cases()) named.insert(each.variant.kernel);
  const std::vector<std::string> all = catalog::kernel_names();
  CHECK(named == std::set(all.begin(), all.end()));
}

TEST_CASE("the check sees a wrong element and written padding") {
  Random random(1);
  Problem problem = make_problem(9, 5, 40, Type::bf16);
  problem.d.alignment = 16;
  const HostOperands operands = make_operands(problem, random);
  const Bytes right = run(operands, catalog::reference_variant());
  REQUIRE(!find_error(operands, right));
  Bytes wrong = right;
  write_element(wrong, operands.call.d.ld + 2, Type::bf16,
                read_element(right, operands.call.d.ld + 2, Type::bf16) == 1 ? 2 : 1);
  CHECK_THAT(find_error(operands, wrong).value_or(""), ContainsSubstring("D[0][1][2]"));
  wrong = right;
  wrong[10] = 0;
  CHECK_THAT(find_error(operands, wrong).value_or(""), ContainsSubstring("padding"));
}
