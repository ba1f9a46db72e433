# One program for the emulator and for a card: it runs on whichever libcuda.so.1 it finds.
file(GLOB suite_sources CONFIGURE_DEPENDS suite/*.cpp)
add_executable(kernels_test ${suite_sources})
target_link_libraries(kernels_test PRIVATE gemmtune_test_main gemmtune_core)
target_link_options(kernels_test PRIVATE ${GEMMTUNE_SELF_CONTAINED})
set_source_files_properties(suite/host_gemm.cpp suite/host_groups.cpp suite/host_packed.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_target_properties(kernels_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

# Few SMs, so that small problems make persistent kernels loop.
function(add_kernel_test name device sms seed)
  add_test(NAME kernels.${name}.${device} COMMAND kernels_test ${ARGN})
  set_tests_properties(kernels.${name}.${device} PROPERTIES ${catch_outcomes} ENVIRONMENT
    "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:gemmtune_emulator>;GEMMTUNE_EMULATOR_DEVICE=${device};GEMMTUNE_EMULATOR_SMS=${sms};\
GEMMTUNE_EMULATOR_STRICT=1;GEMMTUNE_EMULATOR_SEED=${seed};GEMMTUNE_DB=${PROJECT_BINARY_DIR}/tests/kernel-cache")
endfunction()

foreach(device h100-sxm a100-sxm-80 rtx-4090 b200 rtx-5090)
  add_kernel_test(contract ${device} 4 1)
endforeach()
add_kernel_test(odd_sms h100-sxm 5 2 "[features]")
add_kernel_test(large_clusters h100-sxm 8 3 "[features]")
add_kernel_test(odd_sms b200 5 2 "[features]")
foreach(device h100-sxm b200 rtx-5090)
  add_kernel_test(mutation ${device} 4 1 "[mutation]")
endforeach()
