#include "dlpack.h"

#include <dlpack/dlpack.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/foreign.h>

#include <array>
#include <memory>

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Strides = std::array<std::int64_t, Shape::kMaxRank>;

constexpr const char* kUnused = "dltensor";
constexpr const char* kUsed = "used_dltensor";
constexpr std::uint8_t kBoolCode = 6;  // not named before DLPack 0.8

constexpr std::array<std::pair<DType, std::uint8_t>, 10> kTypeCodes{{
    {DType::kFloat32, kDLFloat},
    {DType::kFloat64, kDLFloat},
    {DType::kInt64, kDLInt},
    {DType::kInt32, kDLInt},
    {DType::kBool, kBoolCode},
    {DType::kFloat16, kDLFloat},
    {DType::kBFloat16, kDLBfloat},
    {DType::kInt8, kDLInt},
    {DType::kComplex64, kDLComplex},
    {DType::kComplex128, kDLComplex},
}};

DType dtype_from(DLDataType type) {
  for (const auto& [dtype, code] : kTypeCodes) {
    if (type.code == code && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  }
  throw py::type_error(
      fmt::format("expected an array of real or complex floats, int8, int32, int64 or bool, found "
                  "DLPack's type {} of {} bits",
                  type.code, type.bits));
}

DLDataType dlpack_type(DType dtype) {
  const auto* const entry =
      std::ranges::find_if(kTypeCodes, [&](const auto& known) { return known.first == dtype; });
  return {entry->second, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

Strides row_major_strides(const Shape& shape) {
  Strides strides{};
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; stride *= shape[axis--]) strides.at(axis) = stride;
  return strides;
}

void release(DLManagedTensor* managed) {
  if (managed->deleter != nullptr) managed->deleter(managed);
}

struct Exported {
  Tensor tensor;
  Strides extents{};
  Strides strides{};
  DLManagedTensor managed{};  // NOLINT(*enum-default*): to_capsule() sets all of it
};

}  // namespace

Device device_from_dlpack(int type, int index) {
  switch (type) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost:
      return {};
    case kDLCUDA:
    case kDLCUDAManaged:
      return {DeviceType::kCuda, index};
    case kDLROCM:
      return {DeviceType::kHip, index};
    default:
      fail("array", "expected one on a CPU or a CUDA or HIP device, found DLPack's device type {}",
           type);
  }
}

std::pair<int, int> dlpack_device(Device device) {
  if (device.is_cpu()) return {kDLCPU, 0};
  return {device.type == DeviceType::kCuda ? kDLCUDA : kDLROCM, device.index};
}

Tensor from_capsule(py::handle capsule) {
  auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kUnused));
  if (managed == nullptr || PyCapsule_SetName(capsule.ptr(), kUsed) != 0) {
    throw py::error_already_set();
  }
  const std::shared_ptr<DLManagedTensor> owner(managed, release);
  const DLTensor& array = managed->dl_tensor;
  const auto rank = static_cast<std::size_t>(array.ndim);
  const TensorSpec spec{Shape(std::span(array.shape, rank)), dtype_from(array.dtype)};
  Strides strides = row_major_strides(spec.shape);
  if (array.strides != nullptr) std::copy_n(array.strides, rank, strides.begin());
  for (std::int64_t& stride : strides) stride *= static_cast<std::int64_t>(size_of(spec.dtype));
  return borrow_from(device_from_dlpack(array.device.device_type, array.device.device_id),
                     static_cast<const std::byte*>(array.data) + array.byte_offset, spec,
                     std::span(strides).first(rank), owner);
}

py::capsule to_capsule(const Tensor& tensor) {
  auto held = std::make_unique<Exported>();
  held->tensor = tensor.detach();
  std::ranges::copy(tensor.shape().extents(), held->extents.begin());
  held->strides = row_major_strides(tensor.shape());
  if (!tensor.is_contiguous()) held->strides[0] = tensor.row_stride();
  const auto [type, index] = dlpack_device(tensor.device());
  held->managed = {
      .dl_tensor = {.data = const_cast<void*>(tensor.matrix().data),
                    .device = {static_cast<DLDeviceType>(type), index},
                    .ndim = tensor.rank(),
                    .dtype = dlpack_type(tensor.dtype()),
                    .shape = held->extents.data(),
                    .strides = held->strides.data(),
                    .byte_offset = 0},
      .manager_ctx = held.get(),
      .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  // Whoever takes the array over renames the capsule.
  return py::capsule(&held.release()->managed, kUnused, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kUnused) == 0) return;
    release(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnused)));
  });
}

}  // namespace nearhop::python
