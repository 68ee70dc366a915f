add_library(fuzz-targets STATIC EXCLUDE_FROM_ALL targets.cc)
target_link_libraries(fuzz-targets PRIVATE term slurm lookalike)

# It links only with the preset "fuzz".
add_executable(fuzz EXCLUDE_FROM_ALL main.cc)
target_link_libraries(fuzz PRIVATE fuzz-targets)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
