file(GLOB nvrtc_libraries "${GEMMTUNE_CUDA_INCLUDE}/../lib*/libnvrtc.so.1?")
if(nvrtc_libraries)
  list(GET nvrtc_libraries -1 nvrtc_library)
  add_library(test_faulty_nvrtc MODULE faulty_nvrtc.c)
  target_link_libraries(test_faulty_nvrtc PRIVATE
    gemmtune_cuda_headers ${CMAKE_DL_LIBS} -Wl,--no-as-needed "${nvrtc_library}")
  set_target_properties(test_faulty_nvrtc PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
endif()
