# Each release's client, built from that release's header and from today's, against today's library.
file(GLOB clients CONFIGURE_DEPENDS */client.c)
foreach(client IN LISTS clients)
  cmake_path(GET client PARENT_PATH folder)
  cmake_path(GET folder FILENAME release)
  foreach(header then now)
    add_executable(client_${release}_${header} ${client})
    target_link_libraries(client_${release}_${header} PRIVATE gemmtune)
    target_compile_options(client_${release}_${header} PRIVATE -pedantic-errors)
    set_target_properties(client_${release}_${header} PROPERTIES
      C_STANDARD 99 C_EXTENSIONS OFF RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  endforeach()
  target_include_directories(client_${release}_then BEFORE PRIVATE "${folder}")
endforeach()
