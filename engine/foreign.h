// Using another library's arrays in place, on any device.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// As Tensor::borrow(), with a stride for each axis. On a GPU each row must be contiguous, and the
/// values must be ready for the calling thread's stream.
Tensor borrow_from(Device device, const void* data, const TensorSpec& spec,
                   std::span<const std::int64_t> byte_strides, std::shared_ptr<const void> owner);

/// For memory that is to take a result. Its rows are contiguous, and `row_stride` elements apart.
/// It is never copied, and is written only by a call that is given it as an output.
Tensor borrow_for_writing(Device device, void* data, const TensorSpec& spec,
                          std::int64_t row_stride, std::shared_ptr<const void> owner = nullptr);

}  // namespace nearhop
