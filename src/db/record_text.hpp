// A record as a database stores it: its JSON, with a name in place of its provenance, and a checksum.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "model/record.hpp"

namespace gemmtune::db {

// JSON, by the name that records use for it.
using SharedProvenance = std::map<std::string, std::string>;

std::string provenance_name(const Provenance& provenance);

// On one line.
std::string encode(const Record& record);

// Throws GEMMTUNE_ERROR_DATABASE on bad syntax, and another status for a bad record that is sound JSON.
// A record that fails its checksum comes back with its variants, but with no binaries and no claim to its times.
Record decode(std::string_view text, const SharedProvenance& shared);

}  // namespace gemmtune::db
