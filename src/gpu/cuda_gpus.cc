#include "gpu/cuda_gpus.h"

#include <dlfcn.h>

#include "gpu/cuda_abi.h"

namespace gl {

Result<Strings> list_cuda_gpus(const std::string& library) {
  void* file = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (file == nullptr)
    return fail(Code::kDriver, "cannot load CUDA's driver library ({})", ::dlerror());
  const auto init = reinterpret_cast<decltype(&cuda::cuInit)>(::dlsym(file, "cuInit"));
  const auto count_of =
      reinterpret_cast<decltype(&cuda::cuDeviceGetCount)>(::dlsym(file, "cuDeviceGetCount"));
  const auto device_of =
      reinterpret_cast<decltype(&cuda::cuDeviceGet)>(::dlsym(file, "cuDeviceGet"));
  const auto uuid_of =
      reinterpret_cast<decltype(&cuda::cuDeviceGetUuid_v2)>(::dlsym(file, "cuDeviceGetUuid_v2"));
  if (init == nullptr || count_of == nullptr || device_of == nullptr || uuid_of == nullptr)
    return fail(Code::kDriver, "{} is older than CUDA 11.4", library);

  int count = 0;
  int status = init(0);
  if (status == cuda::kNoDevice) return Strings();
  if (status == cuda::kSuccess) status = count_of(&count);
  Strings uuids;
  for (int ordinal = 0; ordinal < count && status == cuda::kSuccess; ++ordinal) {
    int device = 0;
    cuda::Uuid bytes{};
    status = device_of(&device, ordinal);
    if (status == cuda::kSuccess) status = uuid_of(&bytes, device);
    std::string uuid =
        join(bytes, "", [](unsigned char byte) { return formatted("{:02x}", byte); });
    for (const size_t dash : {8, 13, 18, 23}) uuid.insert(dash, "-");
    uuids.push_back(uuid);
  }
  if (status != cuda::kSuccess) return fail(Code::kDriver, "CUDA fails with error {}", status);
  return uuids;
}

}  // namespace gl
