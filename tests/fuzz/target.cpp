#include "fuzz/target.hpp"

#include <fcntl.h>

#include "base/file.hpp"
#include "base/temporary_folder.hpp"

namespace gemmtune::fuzz {

std::span<const Target* const> targets() {
  static constexpr const Target* all[] = {&database,   &binary,         &workloads, &problem, &options,
                                          &variant,    &launch,         &experts,   &nvfp4,   &mx,
                                          &checkpoint, &packed_weights, &cublas,    &cublaslt};
  return all;
}

void require(bool holds, std::string_view property) {
  if (!holds) throw std::logic_error(format("this does not hold: {}", property));
}

bool accepted(gemmtune_status status) {
  if (status == GEMMTUNE_OK) return true;
  require(status == GEMMTUNE_ERROR_INVALID_ARGUMENT || status == GEMMTUNE_ERROR_NOT_SUPPORTED,
          format("a refusal blames the arguments: {}", gemmtune_last_error()));
  require(*gemmtune_last_error() != '\0', "a refusal has a message");
  return false;
}

std::string empty_folder() {
  static const TemporaryFolder folder;
  for (const std::string& name : list_folder(folder.path())) std::filesystem::remove_all(folder / name);
  return folder.path();
}

void put(const std::string& path, std::string_view bytes) { File::create(path, O_WRONLY | O_TRUNC).write(bytes); }

}  // namespace gemmtune::fuzz
