#include <nearhop/datasets/finite.h>
#include <nearhop/datasets/npz_arrays.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

#include <cmath>

namespace nearhop {

NamedArray read_any(const NpzReader& file, std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    if (file.contains(name)) return {name, file.read(name)};
  }
  return {};
}

Tensor whole_numbers(const NamedArray& array) {
  if (array.values.dtype() == DType::kBool) return array.values.to(DType::kInt32);
  if (!is_floating(array.values.dtype())) return array.values;
  const Tensor values = array.values.to(DType::kFloat64);
  const auto* const value = values.data<double>();
  const auto is_bad = [=](std::int64_t i) {
    return !(std::abs(value[i]) <= 0x1p53) || value[i] != std::trunc(value[i]);
  };
  if (const auto i = find_first(values.numel(), is_bad)) {
    fail(array.name, "entry {} is {}; expected a whole number", *i, value[*i]);
  }
  return values.to(DType::kInt64);
}

Tensor finite_floats(const NamedArray& array, std::int64_t first_row) {
  Tensor values = array.values.to(DType::kFloat32);
  if (const auto i = find_not_finite(values)) {
    fail(array.name, "row {} holds {}; expected finite float32 values",
         first_row + *i / values.cols(),
         array.values.view({values.numel()}).narrow(0, *i, 1).item());
  }
  return values;
}

Graph build_from(std::string_view name, const std::function<Graph()>& build) {
  try {
    return build();
  } catch (const InvalidArgument& error) {
    const std::string_view message = error.what();
    fail(name, "{}", message.substr(message.find(": ") + 2));
  }
}

}  // namespace nearhop
