#include "catalog/catalog.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "catalog/kernel.hpp"
#include "jit/compiler.hpp"
#include "model/axes.hpp"
#include "model/fields.hpp"
#include "support/catch.hpp"

using namespace gemmtune;

namespace {

const Device& h100() { return registry_device("h100-sxm"); }

std::vector<Problem> assorted_problems() {
  std::vector<Problem> problems;
  for (const Type type : {Type::bf16, Type::f64, Type::f32, Type::i8, Type::e4m3}) {
    problems.push_back(make_problem(1, 1, 1, type));
    problems.push_back(make_problem(7, 9, 0, type));
    problems.push_back(make_problem(8, 4096, 14336, type, Layout::nn));
    problems.push_back(make_problem(1001, 1001, 1001, type, Layout::tn));
    problems.push_back(make_problem(65536, 65536, 16, type, Layout::tt));
    problems.push_back(make_problem(max_size, 3, 1 << 19, type));
    problems.push_back(make_problem(1 << 19, 3, max_size, type));
    problems.push_back(make_problem(4, 4, 4, type));
    problems.back().batch = 1'000'000'000;
  }
  return problems;
}

std::set<std::string> sources(const Device& device, const Problem& problem, const Variant& variant) {
  std::set<std::string> texts;
  for (const Step& step : catalog::recipe(device, problem, variant).steps) texts.insert(step.source.text);
  return texts;
}

Variant best(const Device& device, const Problem& problem) { return catalog::rank(device, problem, 1)[0].variant; }

std::string refusal(const Problem& problem, std::string_view variant, const Device& device = h100()) {
  return catalog::check(device, problem, parse_variant(variant)).value_or("");
}

}  // namespace

TEST_CASE("every card has a shortlist for every problem, and it fits the card") {
  for (const Device& device : registry()) {
    for (const Problem& problem : assorted_problems()) {
      INFO(device.id << " " << describe(problem));
      const auto shortlist = catalog::shortlist(device, problem);
      REQUIRE((!shortlist.empty() && shortlist.size() <= 16));
      CHECK(shortlist[0].variant == best(device, problem));
      std::set<std::string> all_sources;
      std::set<Variant> variants;
      for (const auto& [variant, estimate] : shortlist) {
        INFO(describe(variant));
        const Recipe recipe = catalog::recipe(device, problem, variant);
        bool fits = recipe.workspace_bytes <= problem.workspace_bytes && estimate.time_us > 0 &&
                    std::isfinite(estimate.time_us);
        for (const Step& step : recipe.steps) {
          fits = fits && step.smem_bytes <= device.smem_per_block_bytes && step.cluster <= device.cluster_max &&
                 step.blocks >= 1 && step.blocks < int64_t{1} << 31 && step.blocks % step.cluster == 0;
          all_sources.insert(step.source.text);
        }
        CHECK(fits);
        variants.insert(variant);
      }
      CHECK(variants.size() == shortlist.size());
      CHECK(all_sources.size() <= 12);
    }
  }
}

TEST_CASE("one of the first three variants fills the SMs") {
  int third_places = 0;
  for (const Problem& problem : {make_problem(16, 256, 7168, Type::bf16), make_problem(64, 576, 7168, Type::bf16),
                                 make_problem(256, 768, 3072, Type::bf16), make_problem(513, 768, 3072, Type::bf16)}) {
    const auto shortlist = catalog::shortlist(h100(), problem);
    const auto filling = std::ranges::find_if(shortlist, [](const auto& one) { return one.estimate.busy_sms >= 0.85; });
    INFO(describe(problem));
    CHECK(filling - shortlist.begin() <= 2);
    third_places += filling - shortlist.begin() == 2;
  }
  CHECK(third_places > 0);
}

TEST_CASE("the first three variants for 4-bit weights are lean, and the model's fastest is timed too") {
  int passed_over = 0;
  for (const int m : {1, 16, 64, 4096}) {
    Problem problem = make_problem(m, 6144, 4096, Type::bf16);
    problem.b = {.type = Type::packed_fp4, .packing = {32, Type::e8m0}};
    problem = normalised(problem);
    const auto shortlist = catalog::shortlist(h100(), problem);
    INFO(describe(problem));
    for (int place = 0; place < 3; ++place) CHECK(shortlist[place].estimate.instructions_per_word <= 16);
    const double least_us = catalog::rank(h100(), problem, 1).front().estimate.time_us;
    const auto is_fastest = [&](const auto& one) { return one.estimate.time_us == least_us; };
    CHECK(std::ranges::any_of(shortlist, is_fastest));
    constexpr int quick_places = 4;
    CHECK(std::ranges::any_of(catalog::shortlist(h100(), problem, quick_places), is_fastest));
    passed_over += shortlist[0].estimate.time_us > least_us;
  }
  CHECK(passed_over > 0);
}

TEST_CASE("a small problem reaches the same binaries") {
  for (const Problem& problem :
       {make_problem(4099, 4104, 4100, Type::bf16, Layout::tn), make_problem(8, 6144, 4096, Type::i8)}) {
    for (const auto& [variant, estimate] : catalog::shortlist(h100(), problem)) {
      const Problem small = catalog::small_problem(h100(), problem, variant);
      CHECK(flops(small) < flops(problem) / 8);
      CHECK(sources(h100(), small, variant) == sources(h100(), problem, variant));
    }
  }
}

TEST_CASE("token counts share binaries") {
  const Problem problem = make_problem(512, 6144, 4096, Type::bf16);
  for (const auto& [variant, estimate] : catalog::shortlist(h100(), problem)) {
    CHECK(sources(h100(), make_problem(397, 6144, 4096, Type::bf16), variant) == sources(h100(), problem, variant));
  }
}

TEST_CASE("unaligned operands reach the tensor cores, even with no workspace") {
  Problem problem = make_problem(2048, 768, 50257, Type::bf16, Layout::nn);
  CHECK(catalog::instruction(h100(), problem, best(h100(), problem)) == "wgmma.bf16");
  problem.workspace_bytes = 0;
  CHECK(catalog::instruction(h100(), problem, best(h100(), problem)) == "mma.bf16");
  for (const auto& [variant, estimate] : catalog::shortlist(h100(), problem)) {
    CHECK(catalog::recipe(h100(), problem, variant).workspace_bytes == 0);
  }
}

TEST_CASE("f32 never becomes tf32 unasked") {
  const Problem problem = make_problem(512, 512, 512, Type::f32);
  for (const auto& [variant, estimate] : catalog::rank(h100(), problem, 100000)) {
    CHECK(catalog::instruction(h100(), problem, variant) == "fma");
  }
  CHECK_THAT(refusal(problem, "hopper tile_k=32"), ContainsSubstring("does not support f32 by f32 with f32 compute"));
  CHECK_THAT(refusal(problem, "ampere tile_k=32 warps_m=2"),
             ContainsSubstring("does not support f32 by f32 with f32 compute"));
}

TEST_CASE("each way of turning an 8-bit operand is a candidate") {
  const Problem problem = make_problem(64, 4096, 4096, Type::i8, Layout::nn);
  std::set<std::string> ways;
  for (const auto& [variant, estimate] : catalog::rank(h100(), problem, 100000)) {
    if (variant.kernel == "generic") continue;
    ways.insert(variant.kernel + (variant.parameters.at("repack_b") != 0 ? " after a repack" : ""));
  }
  CHECK(ways == std::set<std::string>{"ampere", "ampere after a repack", "hopper", "hopper after a repack"});
}

TEST_CASE("a card before Ampere gets only the generic kernel, which compiles for it") {
  Device old = registry_device("rtx-3090");
  old.arch = "sm_75";
  old.native.clear();
  const Problem problem = make_problem(1, 64, 64, GENERATE(Type::f16, Type::bf16));
  for (const auto& [variant, estimate] : catalog::rank(old, problem, 100)) CHECK(variant.kernel == "generic");
  const Recipe recipe = catalog::recipe(old, problem, best(old, problem));
  CHECK_FALSE(jit::Compiler("", {}).compile_all(jit::sources(recipe))[0]->cubin.empty());
}

TEST_CASE("a refusal names its cause") {
  const Problem problem = make_problem(512, 512, 512, Type::bf16);
  CHECK(refusal(problem, "hopper").empty());
  CHECK_THAT(refusal(problem, "volta"), ContainsSubstring("must be one of hopper"));
  CHECK_THAT(refusal(problem, "hopper warps_m=2"), ContainsSubstring("no parameter \"warps_m\""));
  CHECK_THAT(refusal(problem, "hopper stages=0"), ContainsSubstring("stages is 0, but must be from 2 to 16"));
  CHECK_THAT(refusal(problem, "hopper stages=16"), ContainsSubstring("shared memory"));
  CHECK_THAT(refusal(problem, "hopper split_k=9"), ContainsSubstring("fewer blocks"));
  CHECK_THAT(refusal(problem, "hopper", registry_device("rtx-5090")), ContainsSubstring("no wgmma"));
  CHECK_THAT(refusal(make_problem(512, 512, 513, Type::bf16), "hopper"), ContainsSubstring("aligned to 16"));
}

TEST_CASE("any parameter in range is accepted or refused without harm") {
  const Problem problem = make_problem(3, 520, 1024, GENERATE(Type::bf16, Type::f64, Type::i8));
  std::set<std::string> seen;
  for (const auto& [variant, estimate] : catalog::rank(h100(), problem, 100000)) {
    if (!seen.insert(variant.kernel).second) continue;
    for (const auto& [name, original] : variant.parameters) {
      for (const int value : {0, 1, 2, 3, 7, 8, 24, 256, 512}) {
        Variant changed = variant;
        changed.parameters[name] = value;
        if (catalog::check(h100(), problem, changed)) continue;
        CHECK(catalog::estimate(h100(), problem, changed).time_us > 0);
        CHECK(catalog::recipe(h100(), problem, changed).steps.back().blocks > 0);
      }
    }
  }
}

TEST_CASE("no estimate beats the card's peaks") {
  for (const Device& device : registry()) {
    for (const Problem& problem :
         {make_problem(8192, 8192, 8192, Type::bf16), make_problem(1, 28672, 4096, Type::bf16)}) {
      const double floor_us =
          std::max(flops(problem) / device.peaks.f16 / 1e6, compulsory_bytes(problem) / device.bandwidth_gbps / 1e3);
      CHECK(catalog::rank(device, problem, 1)[0].estimate.time_us > floor_us);
    }
  }
}

TEST_CASE("the kernels list only fields that exist") {
  for (const catalog::Kernel* kernel : catalog::kernels()) {
    for (const std::string_view listed : kernel->support.options.fields) {
      CHECK(std::ranges::count(problem_fields(), listed, &Field::name) == 1);
    }
  }
}

TEST_CASE("no fast kernel takes a mix of types that it has not listed") {
  Problem mixed = make_problem(64, 64, 256, Type::bf16);
  mixed.b.type = Type::i8;
  for (const char* id : {"h100-sxm", "b200", "rtx-5090"}) {
    for (const std::string& kernel : catalog::kernel_names()) {
      const auto refusal = catalog::check(registry_device(id), mixed, {kernel});
      if (kernel != "generic") CHECK_THAT(refusal.value_or(""), ContainsSubstring("does not support bf16 by i8"));
    }
  }
}

TEST_CASE("one set of binaries is said to run two problems exactly when their sources are the same") {
  const Device& device = registry_device(GENERATE("h100-sxm", "a100-sxm-80", "b200", "rtx-5090"));
  const Type type = GENERATE(Type::bf16, Type::f32, Type::i8, Type::e4m3, Type::f64, Type::c128);
  std::mt19937 random(static_cast<unsigned>(type));
  const auto sized = [&random](const Problem& problem) {
    const auto size = [&random] {
      const unsigned most = 2U << random() % 9;
      const auto units = int64_t(1 + random() % most);
      return units * (random() % 4 == 0 ? 1 : random() % 4 == 0 ? 4 : 16);
    };
    return with_sizes(problem, {size(), size(), size(), random() % 2 == 0 ? 1 : 3});
  };
  int shared = 0;
  for (int round = 0; round < 12; ++round) {
    Problem first = sized(make_problem(16, 16, 16, type, static_cast<Layout>(round % 4)));
    if (type == Type::e4m3 && round >= 4) first.a.scale = first.b.scale = Scale::block_1x128;
    if (type == Type::f32 && round >= 4) first.compute = round < 8 ? Compute::tf32x3 : Compute::bf16;
    for (const catalog::Candidate& candidate : catalog::shortlist(device, first)) {
      const Variant& variant = candidate.variant;
      for (int other = 0; other < 4; ++other) {
        const Problem second = sized(first);
        const bool same = !catalog::check(device, second, variant) &&
                          sources(device, first, variant) == sources(device, second, variant);
        INFO(describe(first) << " and " << describe(second) << " with " << describe(variant));
        REQUIRE(catalog::runs_both(device, first, second, variant) == same);
        shared += same;
      }
    }
  }
  CHECK(shared > 20);
}

TEST_CASE("binaries that take a repacked row to end on 16 bytes do not run one that does not") {
  const Device& device = registry_device("h100-sxm");
  Problem whole = make_problem(256, 256, 208, Type::e4m3, Layout::tn), ragged = whole;
  Variant variant{"ampere", {{"warps_m", 2}, {"warps_n", 2}, {"repack_b", 2}}};
  SECTION("turned") { ragged.k = 113; }
  SECTION("converted") {
    whole = make_problem(256, 256, 208, Type::f32);
    whole.compute = Compute::bf16;
    ragged = with_sizes(whole, {256, 256, 204, 1});
    variant.parameters.insert({{"repack_a", 1}, {"convert", 1}});
  }
  REQUIRE_FALSE(catalog::check(device, ragged, variant));
  CHECK(catalog::runs_both(device, whole, with_sizes(whole, {256, 256, 160, 1}), variant));
  CHECK_FALSE(catalog::runs_both(device, whole, ragged, variant));
}
