# A libcuda.so.1 that interprets PTX. It shares no code with the library or the kernels.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmtune_emulator SHARED ${sources})
gemmtune_embed(gemmtune_emulator emulator_registry "${PROJECT_SOURCE_DIR}/tuning_db/devices.json")
target_include_directories(gemmtune_emulator PRIVATE .)
target_link_libraries(gemmtune_emulator PRIVATE gemmtune_cuda_headers nlohmann_json::nlohmann_json Threads::Threads
                                                ${CMAKE_DL_LIBS})

# Registers are untyped storage, and the loops over a warp's lanes must be vectorised.
target_compile_options(gemmtune_emulator PRIVATE -fno-strict-aliasing -fno-math-errno -fno-trapping-math
                                                 -ffp-contract=fast)
# Under a sanitizer the interpreter would be ten times slower, so only the driver, which takes callers' pointers, has one.
file(GLOB interpreter_sources isa/*.cpp machine/*.cpp ptx/*.cpp)
if(GEMMTUNE_SANITIZE)
  set_source_files_properties(${interpreter_sources} PROPERTIES
    COMPILE_OPTIONS "-fno-sanitize=all;-O2;-U_GLIBCXX_ASSERTIONS")
endif()
file(GLOB hot_sources isa/*.cpp)
set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS -O3)
if(GEMMTUNE_SANITIZE MATCHES thread)
  target_compile_options(gemmtune_emulator PRIVATE -fno-sanitize=thread)
  set_source_files_properties(driver/call.cpp PROPERTIES COMPILE_DEFINITIONS GEMMTUNE_THREAD_SANITIZER)
endif()
option(GEMMTUNE_EMULATOR_AVX2 "Build the emulator for x86 processors with AVX2 and FMA" ON)
if(GEMMTUNE_EMULATOR_AVX2 AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(gemmtune_emulator PRIVATE -march=x86-64-v3)
endif()

target_link_options(gemmtune_emulator PRIVATE ${GEMMTUNE_SELF_CONTAINED} "LINKER:-Bsymbolic,-z,nodelete"
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(gemmtune_emulator PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/gemmtune/emulator")
