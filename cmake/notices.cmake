# Installs the notices of other projects' code that our binaries contain, from the packages that supplied it.

# `package` is Debian's name for it. Other distributions keep a folder in share/licenses, whose name matches `pattern`.
function(install_notice name prefix package pattern)
  set(GEMMTUNE_NOTICE_${name} "" CACHE STRING "The licence files of ${name}, if they are not where packages put them")
  set(files ${GEMMTUNE_NOTICE_${name}})
  if(NOT files)
    file(GLOB files LIST_DIRECTORIES false
      "${prefix}/share/doc/${package}/copyright" "${prefix}/share/licenses/${pattern}/*")
  endif()
  if(NOT files)
    message(WARNING "The notice of ${name} was not found. Before you distribute this build, set "
      "GEMMTUNE_NOTICE_${name} to its licence file.")
  endif()
  foreach(file IN LISTS files ARGN)
    if(EXISTS "${file}")
      cmake_path(GET file FILENAME shown)
      file(REAL_PATH "${file}" file)
      install(FILES "${file}" DESTINATION share/gemmtune/notices/${name} RENAME "${shown}" COMPONENT notices)
    endif()
  endforeach()
endfunction()

get_target_property(json_include nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
list(GET json_include 0 json_include)
install_notice(nlohmann-json "${json_include}/.." nlohmann-json3-dev "*json-devel")
install_notice(spdlog "${GEMMTUNE_SPDLOG_INCLUDE}/.." libspdlog-dev spdlog)
install_notice(fmt "${GEMMTUNE_FMT_INCLUDE}/.." libfmt-dev fmt)
install_notice(xxhash "${GEMMTUNE_XXHASH_INCLUDE}/.." libxxhash-dev "xxhash*")
install_notice(cli11 "${GEMMTUNE_CLI11_INCLUDE}/.." libcli11-dev "cli11*")

# The archive lies in PREFIX/lib/gcc/TARGET/VERSION. Debian's notice refers to the system's copy of the GPL.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.a
  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH "${runtime}" runtime)
cmake_path(GET runtime PARENT_PATH runtime)
cmake_path(GET runtime FILENAME gcc_version)
install_notice(gcc-runtime "${runtime}/../../../.." gcc-${gcc_version}-base libgcc /usr/share/common-licenses/GPL-3)
