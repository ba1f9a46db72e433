add_library(gemmtune_capsule MODULE capsule.c)
set_target_properties(gemmtune_capsule PROPERTIES
  PREFIX "" OUTPUT_NAME python_capsule LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/gemmtune")
