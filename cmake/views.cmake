# top, web and mcp: programs of their own, so that the client loads none of their libraries.
find_package(PkgConfig REQUIRED)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)

add_layer(top cli PkgConfig::NCURSES)
add_layer(web cli PkgConfig::HTTPLIB Threads::Threads)
add_layer(mcp cli Threads::Threads)
foreach(view top web mcp)
  add_program(gpu-lease-${view} ${view})
endforeach()

foreach(kind html js css)
  set(asset ${PROJECT_SOURCE_DIR}/src/web/page/page.${kind})
  file(READ ${asset} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
endforeach()
configure_file(src/web/assets.cc.in web_assets.cc @ONLY)
target_sources(web PRIVATE ${PROJECT_BINARY_DIR}/web_assets.cc)
