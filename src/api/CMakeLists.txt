file(GLOB api_sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmtune SHARED ${api_sources})
target_link_libraries(gemmtune PRIVATE gemmtune_core)
target_include_directories(gemmtune INTERFACE "${PROJECT_SOURCE_DIR}/include")

# The library is never unloaded, since threads and fork handlers keep pointers into it.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(gemmtune PRIVATE ${GEMMTUNE_SELF_CONTAINED} "LINKER:--version-script=${exports}" LINKER:-z,nodelete
  LINKER:--wrap=__cxa_atexit)
set_target_properties(gemmtune PROPERTIES LINK_DEPENDS "${exports}")
