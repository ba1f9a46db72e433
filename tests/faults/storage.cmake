add_library(bad_storage SHARED bad_storage.c)
target_link_libraries(bad_storage PRIVATE ${CMAKE_DL_LIBS})
# It defines what fortified headers would inline, and runs before a sanitizer has started.
target_compile_options(bad_storage PRIVATE -U_FORTIFY_SOURCE -fno-sanitize=all)
set_target_properties(bad_storage PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
