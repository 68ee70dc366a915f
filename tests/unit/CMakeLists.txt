find_package(GTest QUIET)
if(NOT GTest_FOUND)
  add_custom_target(unit-tests
    COMMAND ${CMAKE_COMMAND} -E echo "GoogleTest is missing: run scripts/install-deps test"
    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
  return()
endif()

file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
add_executable(unit-tests EXCLUDE_FROM_ALL ${tests} ${PROJECT_SOURCE_DIR}/sim/machine.cc)

set_property(SOURCE fuzz_corpus_test.cc
  PROPERTY COMPILE_DEFINITIONS FUZZ_CORPUS="${PROJECT_SOURCE_DIR}/tests/fuzz/corpus")
set_target_properties(unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(unit-tests PRIVATE ${PROJECT_SOURCE_DIR}/sim ${PROJECT_SOURCE_DIR}/bench)
# GoogleTest's macros take most of the build's time when they are optimised.
set_source_files_properties(${tests} PROPERTIES COMPILE_OPTIONS "-O0;-U_FORTIFY_SOURCE")
target_link_libraries(unit-tests PRIVATE fuzz-targets lookalike cluster gpu notify daemon_scheduling term GTest::gtest_main)
