cxx_compiler: [gxx]
cxx_compiler_version: ["13"]
# The oldest glibc that the package runs on.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
