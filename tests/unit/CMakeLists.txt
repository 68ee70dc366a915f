find_package(GTest QUIET)
if(NOT GTest_FOUND)
  add_custom_target(unit-tests
    COMMAND ${CMAKE_COMMAND} -E echo "GoogleTest is missing: run scripts/install-deps test"
    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
  return()
endif()

file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
add_executable(unit-tests EXCLUDE_FROM_ALL ${tests} ${PROJECT_SOURCE_DIR}/sim/machine.cc)

target_compile_definitions(unit-tests PRIVATE FUZZ_CORPUS="${PROJECT_SOURCE_DIR}/tests/fuzz/corpus")
set_target_properties(unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  UNITY_BUILD ${GPU_LEASE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
# These bring in NVML's names, some of which are ours too.
set_source_files_properties(nvidia_reader_test.cc ${PROJECT_SOURCE_DIR}/sim/machine.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(unit-tests PRIVATE ${PROJECT_SOURCE_DIR}/sim ${PROJECT_SOURCE_DIR}/bench)
# GoogleTest's macros take most of the build's time when they are optimised.
target_compile_options(unit-tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_link_libraries(unit-tests PRIVATE fuzz-targets lookalike cluster gpu notify daemon_scheduling term GTest::gtest_main)
