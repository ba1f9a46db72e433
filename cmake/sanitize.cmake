# GEMMTUNE_SANITIZE, and the link options that it rules out.
set(GEMMTUNE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(GEMMTUNE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1")
  set(CMAKE_C_FLAGS_RELEASE "-O1")
  add_compile_options(-fsanitize=${GEMMTUNE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${GEMMTUNE_SANITIZE})
  # A sanitizer must see operator new and exceptions, and its own symbols may come from the program.
  set(GEMMTUNE_SELF_CONTAINED "")
else()
  # The C++ runtime is linked in, so a binary needs none from its host and cannot clash with one there.
  set(GEMMTUNE_SELF_CONTAINED -static-libstdc++ LINKER:--no-undefined)
endif()
