find_path(GEMMTUNE_SPDLOG_INCLUDE spdlog/logger.h REQUIRED)
find_path(GEMMTUNE_FMT_INCLUDE fmt/core.h REQUIRED)
find_path(GEMMTUNE_XXHASH_INCLUDE xxhash.h REQUIRED)

# Every module below the C boundary. The small C++ libraries are used as headers, so a host needs none of them.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/api/[^/]*$")
add_library(gemmtune_core STATIC ${core_sources})
target_include_directories(gemmtune_core PUBLIC . "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/kernels")
target_include_directories(gemmtune_core SYSTEM PUBLIC
  "${GEMMTUNE_SPDLOG_INCLUDE}" "${GEMMTUNE_FMT_INCLUDE}" "${GEMMTUNE_XXHASH_INCLUDE}")
target_compile_definitions(gemmtune_core PUBLIC GEMMTUNE_VERSION="${PROJECT_VERSION}")
target_link_libraries(gemmtune_core PUBLIC
  gemmtune_cuda_headers nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
gemmtune_embed(gemmtune_core gemmtune_registry_text "${PROJECT_SOURCE_DIR}/tuning_db/devices.json")

# The device code, and a list of it for catalog/source.cpp.
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/kernels" "${PROJECT_SOURCE_DIR}/kernels/*")
foreach(path IN LISTS kernel_files)
  string(MAKE_C_IDENTIFIER "gemmtune_kernel_${path}" symbol)
  gemmtune_embed(gemmtune_core ${symbol} "${PROJECT_SOURCE_DIR}/kernels/${path}")
  string(APPEND kernel_list "GEMMTUNE_KERNEL_FILE(${symbol}, \"${path}\")\n")
endforeach()
file(CONFIGURE OUTPUT embedded/kernel_files.inc CONTENT "${kernel_list}" @ONLY)
set_source_files_properties(catalog/source.cpp PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/embedded")

add_subdirectory(api)
add_subdirectory(python)
