#pragma once

#include <string>

// For a Catch2 case that lacks something and is about to return. CTest then shows its program as skipped and not as
// passed. With GEMMTUNE_TEST_SKIPS=fail, the case fails.
void report_skip(const std::string& reason);
