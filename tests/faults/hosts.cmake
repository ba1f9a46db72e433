# Programs that use the library as a host would, on the emulator.
add_library(test_host STATIC hosts/host.cpp)
target_link_libraries(test_host PUBLIC gemmtune gemmtune_emulator gemmtune_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(test_host PUBLIC -O0)

add_executable(host_capture hosts/capture.cpp)
add_executable(host_contexts hosts/contexts.cpp)
add_executable(host_drivers hosts/drivers.cpp)
add_executable(host_failures hosts/failures.cpp hosts/allocations.cpp)
add_executable(host_lifetime hosts/lifetime.cpp)
add_executable(thread_storm hosts/thread_storm.cpp)
set_source_files_properties(hosts/allocations.cpp PROPERTIES COMPILE_OPTIONS -O1)
if(GEMMTUNE_SANITIZE)
  target_compile_definitions(host_failures PRIVATE GEMMTUNE_SANITIZED)
endif()
foreach(program host_capture host_contexts host_drivers host_failures host_lifetime thread_storm)
  target_link_libraries(${program} PRIVATE test_host)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
endforeach()

add_test(NAME threads COMMAND thread_storm)
set_tests_properties(threads PROPERTIES TIMEOUT 600
  ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/lib/gemmtune/emulator")
