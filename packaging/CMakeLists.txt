# `cmake --install`, and the Debian package that scripts/build-deb makes of it.
set(programs libexec/gpu-lease)
install(TARGETS gpu-lease gpu-leased gpu-lease-probe gpu-lease-launcher gpu-lease-notify
  gpu-lease-slurm gpu-lease-look-alike gpu-lease-top gpu-lease-web gpu-lease-mcp gpu-lease-sim
  DESTINATION ${programs})
install(DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/slurm ${PROJECT_SOURCE_DIR}/python/gpu_lease_kernel
  DESTINATION ${programs} PATTERN __pycache__ EXCLUDE)

install(PROGRAMS sge-starter DESTINATION ${programs})
install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/job-bash-env DESTINATION ${programs})

set(links ${CMAKE_CURRENT_BINARY_DIR}/links)
file(MAKE_DIRECTORY ${links})
foreach(name gpu-lease gpuq)
  file(CREATE_LINK ../${programs}/gpu-lease ${links}/${name} SYMBOLIC)
  install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME ${name})
endforeach()
install(DIRECTORY ${links}/ DESTINATION bin)

set(manuals gpu-lease.1 gpuq.1 gpu-lease.toml.5)
list(TRANSFORM manuals APPEND .gz OUTPUT_VARIABLE packed)
add_custom_command(OUTPUT ${packed}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-manuals $<TARGET_FILE:gpu-lease> .
  COMMAND gzip -9nf ${manuals}
  DEPENDS gpu-lease gpu-lease-top gpu-lease-web gpu-lease-mcp make-manuals config.toml)
add_custom_target(manuals ALL DEPENDS ${packed})
foreach(page ${packed})
  string(REGEX REPLACE ".*\\.([0-9])\\.gz" "\\1" section ${page})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION share/man/man${section})
endforeach()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/gpu-lease)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/skills DESTINATION share/gpu-lease)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/gpu-lease RENAME copyright)

# These depend on the prefix, which `cmake --install --prefix` may change.
install(CODE "set(source \"${CMAKE_CURRENT_SOURCE_DIR}\")")
install(SCRIPT for_prefix.cmake)
