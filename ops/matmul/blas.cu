// cuBLAS is opened at the first product, so that a program runs on the CPU where it is missing.
// Its default mode computes float32 in float32, and takes 16-bit inputs to the tensor cores.
#include <nearhop/engine/error.h>
#include <nearhop/engine/gpu/runtime.h>
#include <nearhop/engine/gpu/vendor.h>
#include <nearhop/ops/matmul/gemm.h>

#if defined(__CUDACC__) && !defined(__HIP__)
#include <cublas_v2.h>
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>

namespace nearhop::gpu {
namespace {

class Cublas {
  // First, since the members below are looked up in it.
  void* library_ = open();

  static void* open() {
    const std::string name = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
    void* const library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr)
      throw Error("dense products on CUDA need cuBLAS: " + std::string(dlerror()));
    return library;
  }

  template <class Function>
  Function* find(const char* name) const {
    void* const address = dlsym(library_, name);
    if (address == nullptr) throw Error("cuBLAS lacks " + std::string(name));
    return reinterpret_cast<Function*>(address);
  }

 public:
  static const Cublas& instance() {
    static const Cublas cublas;
    return cublas;
  }

#define NEARHOP_IMPORT(member, name) decltype(name)* const member = find<decltype(name)>(#name)
  NEARHOP_IMPORT(create, cublasCreate_v2);
  NEARHOP_IMPORT(destroy, cublasDestroy_v2);
  NEARHOP_IMPORT(set_stream, cublasSetStream_v2);
  NEARHOP_IMPORT(set_workspace, cublasSetWorkspace_v2);
  NEARHOP_IMPORT(set_math_mode, cublasSetMathMode);
  NEARHOP_IMPORT(gemm, cublasGemmEx_64);
  NEARHOP_IMPORT(describe, cublasGetStatusString);
#undef NEARHOP_IMPORT
};

void check_blas(cublasStatus_t status, Device device) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message =
      to_string(device) + ": cuBLAS failed: " + Cublas::instance().describe(status);
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw Error(message);
}

// A handle holds the stream, so threads cannot share one.
cublasHandle_t handle_for(Device device) {
  thread_local std::map<int, std::shared_ptr<cublasContext>> handles;
  std::shared_ptr<cublasContext>& handle = handles[device.index];
  if (handle == nullptr) {
    cublasHandle_t created = nullptr;
    check_blas(Cublas::instance().create(&created), device);
    std::shared_ptr<cublasContext> owner(created, Cublas::instance().destroy);
    // Otherwise the parts of a long sum may be added in the 16 bits of the result.
    const auto mode = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    check_blas(Cublas::instance().set_math_mode(created, mode), device);
    handle = std::move(owner);
  }
  return handle.get();
}

cudaDataType cuda_type(DType dtype) {
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  if (dtype == DType::kBFloat16) return CUDA_R_16BF;
  if (dtype == DType::kFloat32) return CUDA_R_32F;
  if (dtype == DType::kFloat64) return CUDA_R_64F;
  throw_unsupported(dtype, "a real floating type");
}

// T is the type of the sums.
template <class T>
cublasStatus_t call_gemm(cublasHandle_t handle, const Gemm& p) {
  const auto op = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto alpha = static_cast<T>(p.alpha);
  const auto beta = static_cast<T>(p.beta);
  const cudaDataType type = cuda_type(p.dtype);
  return Cublas::instance().gemm(
      handle, op(p.trans_a), op(p.trans_b), p.m, p.n, p.k, &alpha, p.a.data, type, p.a.ld, p.b.data,
      type, p.b.ld, &beta, p.c.data, cuda_type(p.c_dtype.value_or(p.dtype)), p.c.ld,
      std::is_same_v<T, float> ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT);
}

}  // namespace

void gemm(const Context& context, const Gemm& product) {
  if (product.k == 0) return tiled_gemm(context, product);  // BLAS refuses a leading dimension of 0
  const Cublas& cublas = Cublas::instance();
  const Device device = context.device();
  const DeviceGuard guard(device);
  const cublasHandle_t handle = handle_for(device);
  check_blas(cublas.set_stream(handle, native(context.stream())), device);

  // With a workspace of the call's own, results do not depend on what other streams are doing.
  // NVIDIA recommends the upper limit; a small product has no use for it.
  const std::int64_t elements = (product.m + product.n) * product.k + product.m * product.n;
  const auto bytes = std::clamp<std::int64_t>(elements * sizeof(float), 128 << 10, 32 << 20);
  constexpr std::int64_t kAlignment = 256;
  const auto memory = context.scratch<std::byte>(bytes + kAlignment);
  const auto address = reinterpret_cast<std::intptr_t>(memory.data());
  std::byte* const workspace = memory.data() + (round_up(address, kAlignment) - address);
  check_blas(cublas.set_workspace(handle, workspace, bytes), device);

  dispatch_float(accumulator_of(product.dtype),
                 [&]<class T>() { check_blas(call_gemm<T>(handle, product), device); });
}

}  // namespace nearhop::gpu

#else

void nearhop::gpu::gemm(const Context& context, const Gemm& product) {
  tiled_gemm(context, product);
}

#endif
