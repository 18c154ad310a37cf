// Reading another library's arrays in place, on any device.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// As Tensor::borrow(), with a stride for each axis. On a GPU each row must be contiguous, and the
/// values must be ready for the calling thread's stream.
Tensor borrow_from(Device device, const void* data, const TensorSpec& spec,
                   std::span<const std::int64_t> byte_strides, std::shared_ptr<const void> owner);

}  // namespace nearhop
