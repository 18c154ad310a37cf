// Internal: the few element-wise operations that the engine itself needs. The rest are in ops/.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// Fills `target` from CPU memory of its shape and type, with any strides and alignment.
void copy_strided(const void* data, std::span<const std::int64_t> byte_strides, Tensor& target);

/// total + term, in the memory of either if nobody else holds it. `total` may be undefined.
Tensor accumulate(Tensor total, Tensor term);

}  // namespace nearhop
