#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>

namespace nearhop {
namespace {

thread_local DType innermost_precision = DType::kFloat32;

}  // namespace

Autocast::Autocast(DType dtype) : outer_(innermost_precision) {
  require(is_half(dtype) || dtype == DType::kFloat32, "Autocast",
          "dtype must be bfloat16, float16 or float32, found {}", dtype);
  innermost_precision = dtype;
}

Autocast::~Autocast() { innermost_precision = outer_; }

DType autocast_dtype() { return innermost_precision; }

DType autocasted(DType dtype) {
  const bool follows = is_half(dtype) || dtype == DType::kFloat32;
  return follows && is_half(innermost_precision) ? innermost_precision : dtype;
}

// Each hands on the very handle that it was given, so that an op may still work in place.
Tensor autocasted(Tensor x) {
  if (!x.defined() || autocasted(x.dtype()) == x.dtype()) return x;
  return x.to(autocasted(x.dtype()));
}

Tensor widened(Tensor x) {
  if (!x.defined() || !is_half(x.dtype())) return x;
  return x.to(DType::kFloat32);
}

}  // namespace nearhop
