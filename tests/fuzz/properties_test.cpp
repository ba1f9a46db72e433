#include <random>

#include "fuzz/target.hpp"
#include "support/catch.hpp"

using namespace gemmtune;

namespace {

// One to three changes. The generator's own numbers are the same everywhere, which a distribution's are not.
std::string mutated(std::string input, std::mt19937& random) {
  constexpr std::string_view words[] = {"-1", "0",  "1e999", "2147483648", "null",    "[",
                                        "{",  "\"", "\n",    ",",          "\xff\x7f"};
  for (auto left = 1 + random() % 3; left > 0 && !input.empty(); --left) {
    const size_t at = random() % input.size(), length = 1 + random() % 8;
    switch (random() % 8) {
      case 0:
        input.erase(at, length);
        break;
      case 1:
        input.insert(at, input.substr(random() % input.size(), length * length));
        break;
      case 2:
        input.insert(at, words[random() % std::size(words)]);
        break;
      case 3:
        input.resize(at);
        break;
      default:
        input[at] = static_cast<char>(input[at] ^ 1 << random() % 8);
    }
  }
  return input;
}

void check_properties(const fuzz::Target& target) {
  constexpr int rounds = 500;
  CAPTURE(target.name);
  const std::vector<std::string> seeds = target.seeds();
  for (const std::string& seed : seeds) {
    CAPTURE(seed);
    REQUIRE(target.run(seed));
  }
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::string input = mutated(seeds[round % seeds.size()], random);
    CAPTURE(round, input);
    accepted += target.run(input);
  }
  CHECK(accepted > 0);
  CHECK(accepted < rounds);
}

}  // namespace

TEST_CASE("each reader takes its seeds, and keeps its properties when they are damaged") {
  for (const fuzz::Target* target : fuzz::targets()) check_properties(*target);
}
