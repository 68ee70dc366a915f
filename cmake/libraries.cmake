# Finds the libraries of other projects.

find_package(Threads REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(CURL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)

# Further arguments are folders to look in.
function(use_header header)
  string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
  find_path(${folder} ${header} PATHS ${ARGN})
  if(NOT ${folder})
    message(FATAL_ERROR "${header} is missing; scripts/install-deps installs what the build needs")
  endif()
  include_directories(SYSTEM ${${folder}})
endfunction()

foreach(header acl/libacl.h asio.hpp fmt/core.h nlohmann/json.hpp tl/expected.hpp)
  use_header(${header})
endforeach()

# Ubuntu 22.04 has no package of toml++.
find_path(FOLDER_OF_toml___toml_h toml++/toml.h)
if(NOT FOLDER_OF_toml___toml_h)
  include(${CMAKE_CURRENT_LIST_DIR}/download.cmake)
  download_and_unpack(tomlplusplus-3.4.0.tar.gz
    https://github.com/marzer/tomlplusplus/archive/refs/tags/v3.4.0.tar.gz
    8517f65938a4faae9ccf8ebb36631a38c1cadfb5efa85d9a72e15b9e97d25155)
endif()
use_header(toml++/toml.h ${PROJECT_BINARY_DIR}/downloads/tomlplusplus-3.4.0/include)

# Debian splits cpp-httplib into a header and a library, whose flags are in a .pc file. As its
# authors publish it, it is one header and has no such file.
add_library(httplib INTERFACE)
pkg_check_modules(HTTPLIB QUIET IMPORTED_TARGET cpp-httplib)
if(HTTPLIB_FOUND)
  target_link_libraries(httplib INTERFACE PkgConfig::HTTPLIB)
else()
  use_header(httplib.h)
endif()
