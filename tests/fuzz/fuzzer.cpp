// fuzzer                                      lists the targets
// fuzzer TARGET CORPUS [LIBFUZZER_FLAG...]    adds the seeds to that folder, and fuzzes
// fuzzer TARGET FILE                          repeats one input
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "base/file.hpp"
#include "base/hash.hpp"
#include "fuzz/target.hpp"

namespace {
const gemmtune::fuzz::Target* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace gemmtune;
  char** words = *arguments;
  for (const fuzz::Target* target : fuzz::targets()) {
    if (*count == 1) std::puts(std::string(target->name).c_str());
    if (*count > 2 && target->name == words[1]) chosen = target;
  }
  if (*count == 1) std::exit(0);
  if (chosen == nullptr) {
    std::fprintf(stderr, "the target is \"%s\", but must be one that `%s` lists, with a corpus\n", words[1], words[0]);
    std::exit(2);
  }
  if (is_folder(words[2])) {
    for (const std::string& seed : chosen->seeds()) fuzz::put(format("{}/{}", words[2], content_hash(seed)), seed);
  }
  // libFuzzer reads the rest.
  words[1] = words[0];
  ++*arguments;
  --*count;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
