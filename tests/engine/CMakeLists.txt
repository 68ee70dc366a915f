file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(engine-test EXCLUDE_FROM_ALL ${sources})
set_target_properties(engine-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  UNITY_BUILD ${GPU_LEASE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(engine-test PRIVATE daemon_scheduling)
