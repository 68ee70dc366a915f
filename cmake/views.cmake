# top, web and mcp: programs of their own, so that the client loads none of their libraries.
add_layer(top client PkgConfig::NCURSES)
add_layer(web client httplib Threads::Threads)
add_layer(mcp client Threads::Threads)
foreach(view top web mcp)
  add_program(gpu-lease-${view} ${view} ${view})
endforeach()

set(page ${PROJECT_SOURCE_DIR}/src/web/page)
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${page} ${page}/*.html ${page}/*.css ${page}/*.js)
foreach(name ${page_files})
  file(READ ${page}/${name} content)
  string(APPEND assets "{\"${name}\", R\"asset(${content})asset\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page}/${name})
endforeach()
configure_file(src/web/assets.cc.in web_assets.cc @ONLY)
target_sources(web PRIVATE ${PROJECT_BINARY_DIR}/web_assets.cc)
# An edit to the page then compiles this file alone.
set_property(SOURCE ${PROJECT_BINARY_DIR}/web_assets.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
