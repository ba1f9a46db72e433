# Programs and stand-ins that deceive the library from outside.
include(storage.cmake)
include(compilers.cmake)
include(hosts.cmake)
