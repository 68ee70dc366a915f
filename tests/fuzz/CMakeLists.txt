add_library(fuzz-targets STATIC EXCLUDE_FROM_ALL targets.cc)
target_link_libraries(fuzz-targets PRIVATE term slurm lookalike daemon_runtime)
# Two parsers are taken alone, as the rest of their folders is slow to build with the sanitizers.
target_sources(fuzz-targets PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/commands/command_file.cc
  ${PROJECT_SOURCE_DIR}/src/top/log_text.cc)
target_include_directories(fuzz-targets PRIVATE ${PROJECT_SOURCE_DIR}/src)

# It links only with the preset "fuzz".
add_executable(fuzz EXCLUDE_FROM_ALL main.cc)
target_link_libraries(fuzz PRIVATE fuzz-targets)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
