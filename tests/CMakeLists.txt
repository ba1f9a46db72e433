find_package(Catch2 REQUIRED)

# One program a folder, from its *_test.cpp files. Tests are not optimised: they take longer to compile than to run.
add_library(gemmtune_test_main OBJECT support/catch_main.cpp)
target_include_directories(gemmtune_test_main PUBLIC .)
target_compile_options(gemmtune_test_main PUBLIC -O0)
target_link_libraries(gemmtune_test_main PUBLIC Catch2::Catch2)

# What support/catch_main.cpp tells CTest.
set(catch_outcomes SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "This case asserted nothing")

if(NOT GEMMTUNE_TESTS)
  add_subdirectory(kernels)
  return()
endif()

file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*_test.cpp")
  if(sources)
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE gemmtune_test_main gemmtune_core)
    set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
    add_test(NAME ${folder} COMMAND ${folder}_test)
    set_tests_properties(${folder} PROPERTIES ${catch_outcomes})
  endif()
  # Programs and libraries that a folder's tests need.
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  endif()
endforeach()
