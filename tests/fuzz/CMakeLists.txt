# The preload library is compiled in, with preload.cpp in place of its session, and finds this library behind it.
add_library(fuzz_cublas SHARED stand_in_cublas.cpp)
target_include_directories(fuzz_cublas PUBLIC .. "${PROJECT_SOURCE_DIR}/tools")
set_target_properties(fuzz_cublas PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
file(GLOB preload_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tools/preload/*.cpp")
list(FILTER preload_sources EXCLUDE REGEX "/session.cpp$")

add_library(fuzz_targets OBJECT
  target.cpp c_interface.cpp packed_weights.cpp preload.cpp quantisers.cpp stored_files.cpp workloads.cpp)
target_sources(fuzz_targets PRIVATE ${preload_sources})
target_link_libraries(fuzz_targets PUBLIC gemmtune_core gemmtune fuzz_cublas)
target_compile_options(fuzz_targets PRIVATE -O0)
target_link_libraries(fuzz_test PRIVATE fuzz_targets)

# Compiled everywhere, but a program only where libFuzzer brings its main. See tools/fuzz.
add_library(fuzzer_entry OBJECT fuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC fuzz_targets)
if(GEMMTUNE_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
