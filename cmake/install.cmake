# What `cmake --install` and the wheel hold. Every part finds the others by a relative path, so the tree can be moved.
include(CMakePackageConfigHelpers)

# The ABI only grows, so the SONAME's number is not the release's. A wheel cannot hold the links of a versioned name.
if(NOT SKBUILD)
  set_target_properties(gemmtune PROPERTIES SOVERSION 1)
endif()
if(NOT TARGET gemmtune::gemmtune)
  add_library(gemmtune::gemmtune ALIAS gemmtune)
endif()
set_target_properties(gemmtune PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>;$<INSTALL_INTERFACE:include>")

install(TARGETS gemmtune EXPORT gemmtune LIBRARY DESTINATION lib)
install(TARGETS gemmtune_helper RUNTIME DESTINATION lib)
install(TARGETS gemmtune_cli RUNTIME DESTINATION bin)
install(TARGETS gemmtune_emulator LIBRARY DESTINATION lib/gemmtune/emulator NAMELINK_SKIP)
install(TARGETS gemmtune_capsule gemmtune_preload LIBRARY DESTINATION lib/gemmtune)
install(DIRECTORY include/gemmtune DESTINATION include)
install(DIRECTORY tuning_db DESTINATION share/gemmtune)
include(cmake/notices.cmake)

install(EXPORT gemmtune NAMESPACE gemmtune:: FILE gemmtuneConfig.cmake DESTINATION lib/cmake/gemmtune)
write_basic_package_version_file(gemmtuneConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/gemmtuneConfigVersion.cmake" DESTINATION lib/cmake/gemmtune)
configure_file(cmake/gemmtune.pc.in gemmtune.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/gemmtune.pc" DESTINATION lib/pkgconfig)

# The build tree has the same shape.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/gemmtune")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/tuning_db" "${PROJECT_BINARY_DIR}/share/gemmtune/tuning_db" SYMBOLIC)
