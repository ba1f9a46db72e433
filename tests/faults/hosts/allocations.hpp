// A malloc that watches libgemmtune.so's own calls, and can fail one. It is left out beside a sanitizer's.
#pragma once

#include <cstdint>
#include <vector>

namespace allocations {

// These two count the calls of this thread from 1, until `stop`.
void survey();
void fail(int64_t index);
void stop();

// Of the survey: the first call from each place in the library.
std::vector<int64_t> first_at_each_site();

// After a crash, stderr has the stacks of the failed allocation and of the crash.
void trace_crashes();

// On any thread.
int64_t live();

}  // namespace allocations
