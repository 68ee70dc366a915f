# For rattler-build; scripts/build-conda runs it.
package:
  name: gpu-lease
  version: ${{ env.get("GPU_LEASE_VERSION") }}

source:
  path: ../..

build:
  script:
    env:
      CMAKE_BUILD_PARALLEL_LEVEL: ${{ env.get("CMAKE_BUILD_PARALLEL_LEVEL") }}
      CCACHE_DIR: ${{ env.get("CCACHE_DIR") }}
      CCACHE_COMPILERCHECK: content  # The compiler is installed afresh for each build.
    content:
      # The client is not static, so that the package carries no copy of glibc.
      - cmake --preset release $CMAKE_ARGS -DGPU_LEASE_STATIC_CLIENT=OFF
      - cmake --build --preset release
      - cmake --install build/release --prefix "$PREFIX" --strip

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - ccache
    - cmake
    - ninja
    - pkg-config
  host:
    - libacl
    - libcurl
    - libsqlite
    - ncurses
    # Of these, only headers are used.
    - asio 1.29.*
    - cpp-expected 1.1.*
    - cpp-httplib 0.43.*
    - fmt 9.1.*
    - nlohmann_json 3.11.*
    - tomlplusplus 3.3.*
  ignore_run_exports:
    from_package: [asio, cpp-expected, cpp-httplib, fmt, nlohmann_json, tomlplusplus]

tests:
  - package_contents:
      bin: [gpu-lease, gpuq]
  - script: gpuq --version

about:
  summary: Share the GPUs of a Linux server among people and coding agents
  license: MIT
  license_file: LICENSE
