#include <nearhop/engine/check.h>

template <nearhop::Printable T>
fmt::format_context::iterator fmt::formatter<T>::format(const T& value,
                                                        fmt::format_context& context) const {
  return fmt::format_to(context.out(), "{}", nearhop::to_string(value));
}

template struct fmt::formatter<nearhop::Shape>;
template struct fmt::formatter<nearhop::DType>;
template struct fmt::formatter<nearhop::Device>;
template struct fmt::formatter<nearhop::TensorSpec>;

namespace nearhop {
namespace {

void require_given(std::string_view where, std::string_view name, const Tensor& tensor) {
  require(tensor.defined(), where, "{} is missing (undefined, or None)", name);
}

}  // namespace

std::string describe_failure(std::string_view where, fmt::string_view message,
                             fmt::format_args args) {
  return fmt::format("{}: {}", where, fmt::vformat(message, args));
}

void require_float(std::string_view where, std::string_view name, const Tensor& tensor) {
  require_given(where, name, tensor);
  require(tensor.dtype() == DType::kFloat32 || tensor.dtype() == DType::kFloat64, where,
          "{} must be float32 or float64, found {}", name, tensor.dtype());
}

void require_real(std::string_view where, std::string_view name, const Tensor& tensor) {
  require_given(where, name, tensor);
  require(is_floating(tensor.dtype()), where,
          "{} must be float32 or float64, or float16 or bfloat16; found {}", name, tensor.dtype());
}

void require_number(std::string_view where, std::string_view name, const Tensor& tensor) {
  const bool is_index =
      tensor.defined() && (tensor.dtype() == DType::kInt32 || tensor.dtype() == DType::kInt64);
  if (!is_index) require_float(where, name, tensor);
}

void require_same_device(std::string_view where, std::string_view name, Device device,
                         std::string_view other_name, Device other) {
  require(device == other, where, "{} is on {}, but {} is on {}; move one with to()", name, device,
          other_name, other);
}

void require_spec(std::string_view where, std::string_view name, const Tensor& tensor,
                  const TensorSpec& expected) {
  require_given(where, name, tensor);
  require(tensor.spec() == expected, where, "{} must be {}, found {}", name, expected,
          tensor.spec());
}

void require_broadcast(std::string_view where, std::string_view narrow_name, const Tensor& narrow,
                       std::string_view wide_name, const Tensor& wide) {
  const bool is_master = is_half(wide.dtype()) && narrow.dtype() == DType::kFloat32;
  require(narrow.dtype() == wide.dtype() || is_master, where,
          "{} and {} must have one type, found {} and {}", wide_name, narrow_name, wide.dtype(),
          narrow.dtype());
  int axis = 1;
  while (axis < Shape::kMaxRank && narrow.shape()[axis] == wide.shape()[axis]) ++axis;
  while (axis < Shape::kMaxRank && narrow.shape()[axis] == 1) ++axis;
  require(axis == Shape::kMaxRank, where,
          "{} must have one value per row, head or element of {} {}, found shape {}", narrow_name,
          wide_name, wide.shape(), narrow.shape());
}

}  // namespace nearhop
