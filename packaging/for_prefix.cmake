get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
set(units "${prefix}/lib/systemd/system")
set(zsh "${prefix}/share/zsh/site-functions")
if(prefix STREQUAL "/usr")
  set(units /lib/systemd/system)
  set(zsh /usr/share/zsh/vendor-completions)
endif()

foreach(unit gpu-lease.service gpu-lease-jobs.service)
  configure_file("${source}/${unit}.in" "$ENV{DESTDIR}${units}/${unit}" @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${units}/${unit}")
endforeach()
file(INSTALL "${source}/completion.zsh" DESTINATION "${zsh}" TYPE FILE RENAME _gpu-lease)

# That file tells clients that the machine has a daemon, so a private prefix gets none.
if(prefix MATCHES "^/usr(/local)?$" AND NOT EXISTS "$ENV{DESTDIR}/etc/gpu-lease/config.toml")
  file(INSTALL "${source}/config.toml" DESTINATION /etc/gpu-lease TYPE FILE)
endif()
