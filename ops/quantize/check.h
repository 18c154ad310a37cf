// Internal.
#pragma once

#include <nearhop/engine/check.h>

namespace nearhop {

inline void require_quantized(std::string_view where, const Tensor& values, const Tensor& scale) {
  require(values.defined(), where, "values is missing (undefined, or None)");
  require(values.dtype() == DType::kInt8 && values.rank() > 0, where,
          "values must be rows of int8, found {}", values.spec());
  require_spec(where, "scale", scale, {{values.cols()}, DType::kFloat32});
}

}  // namespace nearhop
