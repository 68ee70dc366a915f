cmake_minimum_required(VERSION 3.22)
project(gpu-lease VERSION 0.2.0 LANGUAGES CXX)

option(GPU_LEASE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(GPU_LEASE_STATIC_CLIENT "Link the client statically, so that it starts faster" ON)
option(GPU_LEASE_UNITY "Compile each folder as one file, which is much faster from cold" ON)
option(GPU_LEASE_WERROR "Treat warnings as errors" OFF)

include(cmake/toolchain.cmake)
include(cmake/layers.cmake)
include(cmake/libraries.cmake)

# From the bottom up. docs/developers/architecture.md says what each is for.
add_layer(base)
add_layer(model base)
add_layer(sched model)
add_layer(os model)
add_layer(protocol model)
add_layer(gpu os protocol ${CMAKE_DL_LIBS})
add_layer(store os protocol SQLite::SQLite3 Threads::Threads)
add_layer(launch os protocol)
add_layer(cluster launch)
add_layer(notify os protocol)
add_layer(daemon/runtime os protocol sched Threads::Threads)
add_layer(daemon/net daemon_runtime)
add_layer(daemon/host daemon_net launch acl)
add_layer(daemon/jobs daemon_host store)
add_layer(daemon/scheduling daemon_jobs)
add_layer(daemon/report daemon_scheduling)
add_layer(daemon/enforce daemon_report)
add_layer(daemon/requests daemon_enforce)
add_layer(daemon daemon_requests)
add_layer(term os protocol)
add_layer(client term)
add_layer(cli/session client launch)
add_layer(cli/commands cli_session cluster)
add_layer(slurm cluster)
add_layer(lookalike cli_session)

add_program(gpu-lease cli cli_commands)
add_program(gpu-leased daemon daemon)
add_program(gpu-lease-probe gpu gpu)
add_program(gpu-lease-launcher launch launch)
add_program(gpu-lease-notify notify notify)
add_program(gpu-lease-slurm slurm slurm)
add_program(gpu-lease-look-alike lookalike lookalike)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/slurm)
foreach(name sacct sbatch scancel scontrol sinfo squeue srun)
  file(CREATE_LINK ../gpu-lease-look-alike ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/slurm/${name} SYMBOLIC)
endforeach()
file(GLOB kernel_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python python/gpu_lease_kernel/*.py)
foreach(file ${kernel_files})
  configure_file(python/${file} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${file} COPYONLY)
endforeach()
configure_file(src/launch/bash-env ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/job-bash-env COPYONLY)
include(cmake/views.cmake)
target_link_libraries(notify PRIVATE CURL::libcurl)

set_property(SOURCE src/base/version.cc PROPERTY COMPILE_DEFINITIONS VERSION="${PROJECT_VERSION}")
# These include headers that are slow to compile, and a change to a neighbour should not pay for that.
set_source_files_properties(src/base/format.cc src/protocol/codec.cc src/daemon/runtime/config_file.cc
  src/daemon/runtime/loop.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The engine's test links a log of its own in place of this one.
set_property(SOURCE src/daemon/runtime/log.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(GPU_LEASE_SANITIZE)
  # The random tests spend their time in the scheduler, and take five times as long without this.
  target_compile_options(sched PRIVATE -O1)
endif()
if(GPU_LEASE_STATIC_CLIENT AND NOT GPU_LEASE_SANITIZE)
  target_link_options(gpu-lease PRIVATE -static)
  target_link_options(gpu-lease-launcher PRIVATE -static-pie)  # It forks for every job.
endif()
# A linker's scattered writes leave the file cached in small pages, which are slower to map at each
# start than those of a file written in one go, as an installed one is.
add_custom_command(TARGET gpu-lease POST_BUILD
  WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  COMMAND cp gpu-lease gpu-lease.new
  COMMAND mv gpu-lease.new gpu-lease
  COMMAND ln -sf gpu-lease gpuq)

file(GLOB simulator CONFIGURE_DEPENDS sim/*.cc)
add_library(gpu-lease-sim MODULE ${simulator})
target_link_libraries(gpu-lease-sim PRIVATE gpu)

add_executable(bench-stamp EXCLUDE_FROM_ALL bench/stamp.cc)
add_library(bench-slow-sync MODULE EXCLUDE_FROM_ALL bench/slow_sync.cc)
add_executable(replay-trace bench/replay_trace.cc)
add_executable(schedule-events bench/schedule_events.cc)
target_link_libraries(replay-trace PRIVATE sched term)
target_link_libraries(schedule-events PRIVATE sched term)

add_subdirectory(tests/engine)
add_subdirectory(tests/fuzz)
add_subdirectory(tests/unit)
add_executable(campaign-job tests/e2e/campaign/job.cc)
target_link_libraries(campaign-job PRIVATE os)
if(GPU_LEASE_STATIC_CLIENT AND NOT GPU_LEASE_SANITIZE)
  target_link_options(campaign-job PRIVATE -static)
endif()
add_subdirectory(packaging)
