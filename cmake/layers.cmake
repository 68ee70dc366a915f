# One library per folder of src/. A folder's headers are published through an include directory
# that holds nothing else, so including a layer that is not linked fails to compile.

function(add_layer name)
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(REMOVE_ITEM sources ${folder}/main.cc)
  add_library(${name} STATIC ${sources})

  set(published ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${published})
  file(CREATE_LINK ${folder} ${published}/${name} SYMBOLIC)
  target_include_directories(${name} PUBLIC ${published})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

function(add_program name layer)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/src/${layer}/main.cc)
  target_link_libraries(${name} PRIVATE ${layer})
endfunction()
