# One library per folder of src/. A folder's headers are published through an include directory
# that holds nothing else, so including a layer that is not linked fails to compile.

# The library of the folder daemon/jobs is daemon_jobs. Further arguments are the libraries below it.
function(add_layer path)
  string(REPLACE / _ name ${path})
  set(folder ${PROJECT_SOURCE_DIR}/src/${path})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(REMOVE_ITEM sources ${folder}/main.cc)
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${GPU_LEASE_UNITY} UNITY_BUILD_BATCH_SIZE 0)

  set(published ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET path PARENT_PATH above)
  file(MAKE_DIRECTORY ${published}/${above})
  file(CREATE_LINK ${folder} ${published}/${path} SYMBOLIC)
  target_include_directories(${name} PUBLIC ${published})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

function(add_program name folder library)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/src/${folder}/main.cc)
  target_link_libraries(${name} PRIVATE ${library})
endfunction()
