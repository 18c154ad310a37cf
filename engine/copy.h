// Internal: the few element-wise operations that the engine itself needs. The rest are in ops/.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// A row-major copy of CPU memory with any strides and alignment.
Tensor copy_strided(const void* data, const TensorSpec& spec,
                    std::span<const std::int64_t> byte_strides);

/// total + term, in the memory of either if nobody else holds it. `total` may be undefined.
Tensor accumulate(Tensor total, Tensor term);

}  // namespace nearhop
