#include "jit/binary.hpp"

#include <algorithm>
#include <charconv>
#include <climits>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/hash.hpp"

namespace gemmtune::jit {
namespace {

// A file is the cubin, the PTX, the report, and this mark with the sizes of the first two. With the cubin first,
// cuobjdump and nvdisasm read the file as it is.
constexpr std::string_view trailer_mark = "\ngemmtune-binary 1 ";
constexpr std::string_view launch_mark = "\ngemmtune-launch ";
constexpr int64_t max_binary_bytes = int64_t{256} << 20;

std::string file_bytes(const Binary& binary) {
  return binary.cubin + binary.ptx + binary.report +
         format("{}{} {}\n", trailer_mark, binary.cubin.size(), binary.ptx.size());
}

// Empty unless `file_bytes` would give the same bytes back.
std::optional<Binary> parse_binary(std::string_view bytes) {
  const size_t trailer = bytes.rfind(trailer_mark);
  if (trailer == std::string_view::npos) return std::nullopt;
  const std::string_view sizes = bytes.substr(trailer + trailer_mark.size());
  const std::string_view second = sizes.substr(sizes.find(' ') + 1);
  size_t cubin_bytes = 0, ptx_bytes = 0;
  std::from_chars(sizes.data(), sizes.data() + sizes.size(), cubin_bytes);
  std::from_chars(second.data(), second.data() + second.size(), ptx_bytes);
  if (sizes != format("{} {}\n", cubin_bytes, ptx_bytes) || cubin_bytes > trailer ||
      ptx_bytes > trailer - cubin_bytes) {
    return std::nullopt;
  }
  const size_t report_start = cubin_bytes + ptx_bytes;
  return Binary{.cubin = std::string(bytes.substr(0, cubin_bytes)),
                .ptx = std::string(bytes.substr(cubin_bytes, ptx_bytes)),
                .report = std::string(bytes.substr(report_start, trailer - report_start))};
}

std::string path_of(const std::string& db, const std::string& hash, std::string_view suffix) {
  if (!is_hash(hash)) fail(GEMMTUNE_ERROR_DATABASE, "a binary is named \"{}\", but must be 32 hex digits", hash);
  return format("{}/kernels/{}{}", db, hash, suffix);
}

std::vector<std::string> list_hashes(const std::string& db, std::string_view suffix) {
  std::vector<std::string> hashes;
  for (const std::string& name : list_folder(db + "/kernels")) {
    if (!name.ends_with(suffix)) continue;
    std::string stem = name.substr(0, name.size() - suffix.size());
    if (is_hash(stem)) hashes.push_back(std::move(stem));
  }
  return hashes;
}

// Empty if there is no such file. One past the limit is not read, and comes back as no bytes.
std::optional<std::string> read_stored(const std::string& path, int64_t most_bytes) {
  const std::optional<File> file = File::open(path);
  if (!file) return std::nullopt;
  const int64_t bytes = file->stamp().bytes;
  return bytes > most_bytes ? std::string() : file->read_exactly(0, bytes);
}

// The number that ends where `label` begins, or 0.
int number_before(std::string_view line, std::string_view label) {
  const auto end = line.find(label);
  if (end == std::string_view::npos || end == 0) return 0;
  int value = 0;
  std::from_chars(line.data() + (line.find_last_not_of("0123456789", end - 1) + 1), line.data() + end, value);
  return value;
}

}  // namespace

Resources parse_report(std::string_view report) {
  const auto add = [](int& sum, int more) { sum += std::min(more, INT_MAX - sum); };
  Resources resources;
  for (size_t at = 0; at < report.size();) {
    const std::string_view line = report.substr(at, report.find('\n', at) - at);
    at += line.size() + 1;
    if (const auto notice = line.find("Potential Performance Loss"); notice != std::string_view::npos) {
      resources.notices.emplace_back(trim(line.substr(notice)));
      continue;
    }
    resources.registers = std::max(resources.registers, number_before(line, " registers"));
    resources.static_smem_bytes = std::max(resources.static_smem_bytes, number_before(line, " bytes smem"));
    add(resources.stack_bytes, number_before(line, " bytes stack frame"));
    add(resources.spill_bytes, number_before(line, " bytes spill stores"));
  }
  return resources;
}

std::string_view Binary::launch() const {
  const size_t at = report.rfind(launch_mark);
  return at == std::string::npos ? std::string_view() : std::string_view(report).substr(at + launch_mark.size());
}

BinaryPointer make_binary(std::string cubin, std::string ptx, std::string report, std::string_view launch) {
  if (!launch.empty()) report.append(launch_mark).append(launch);
  Binary binary{.cubin = std::move(cubin), .ptx = std::move(ptx), .report = std::move(report)};
  binary.hash = content_hash(file_bytes(binary));
  return std::make_shared<const Binary>(std::move(binary));
}

std::optional<std::string> defect(const Binary& binary) {
  const Resources resources = binary.resources();
  if (resources.spill_bytes > 0) return format("it spills {} bytes of registers", resources.spill_bytes);
  if (!resources.notices.empty()) return resources.notices.front();
  return std::nullopt;
}

BinaryPointer read_binary(const std::string& db, const std::string& hash) {
  const std::string path = binary_path(db, hash);
  const std::optional<std::string> bytes = read_stored(path, max_binary_bytes);
  if (!bytes) return nullptr;
  if (content_hash(*bytes) != hash) throw DamagedBinary(format("{} is damaged: its hash is not its name", path));
  std::optional<Binary> binary = parse_binary(*bytes);
  if (!binary) fail(GEMMTUNE_ERROR_DATABASE, "{} is not a binary that this release reads", path);
  binary->hash = hash;
  return std::make_shared<const Binary>(std::move(*binary));
}

bool has_binary(const std::string& db, const std::string& hash) {
  try {
    return read_binary(db, hash) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

void write_binary(const std::string& db, const Binary& binary) {
  write_file(binary_path(db, binary.hash), file_bytes(binary));
}

std::vector<std::string> list_binaries(const std::string& db) { return list_hashes(db, ".bin"); }

std::string binary_path(const std::string& db, const std::string& hash) { return path_of(db, hash, ".bin"); }

// A reference repeats its key, so that one which was swapped with another is a miss and not a different kernel.
std::optional<std::string> read_reference(const std::string& db, const std::string& key) {
  const std::optional<std::string> text = read_stored(reference_path(db, key), 4096);
  if (!text) return std::nullopt;
  const std::string hash = text->substr(0, text->find(' '));
  if (!is_hash(hash) || trim(text->substr(hash.size())) != key) return std::nullopt;
  return hash;
}

void write_reference(const std::string& db, const std::string& key, const std::string& hash) {
  write_file(reference_path(db, key), format("{} {}\n", hash, key));
}

std::vector<std::string> list_references(const std::string& db) { return list_hashes(db, ".ref"); }

std::string reference_path(const std::string& db, const std::string& key) { return path_of(db, key, ".ref"); }

// One line: the key, the seconds and the reason.
std::optional<FailureNote> read_failure(const std::string& db, const std::string& key) {
  const std::optional<std::string> text = read_stored(failure_path(db, key), 4096);
  if (!text || !text->starts_with(key + ' ') || !text->ends_with('\n')) return std::nullopt;
  FailureNote note;
  const auto [rest, error] = std::from_chars(&(*text)[key.size() + 1], &text->back(), note.hung_for_seconds);
  note.reason = trim({rest, &text->back()});
  if (error != std::errc() || note.reason.empty()) return std::nullopt;
  return note;
}

void write_failure(const std::string& db, const std::string& key, const FailureNote& note) {
  write_file(failure_path(db, key), format("{} {} {}\n", key, note.hung_for_seconds, note.reason));
}

std::string failure_path(const std::string& db, const std::string& key) { return path_of(db, key, ".failed"); }

}  // namespace gemmtune::jit
