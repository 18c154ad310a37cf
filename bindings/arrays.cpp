#include "arrays.h"

#include <array>
#include <memory>
#include <vector>

#include "dlpack.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;

// NumPy's code for each of its own types, the commonest first.
constexpr std::array<std::pair<DType, char>, 9> kNumpyCodes{{
    {DType::kFloat32, 'f'},
    {DType::kFloat64, 'd'},
    {DType::kInt64, 'l'},
    {DType::kInt32, 'i'},
    {DType::kBool, '?'},
    {DType::kFloat16, 'e'},
    {DType::kInt8, 'b'},
    {DType::kComplex64, 'F'},
    {DType::kComplex128, 'D'},
}};

// NumPy gets its bfloat16 from the package ml_dtypes.
py::dtype numpy_dtype(DType dtype) {
  for (const auto& [known, code] : kNumpyCodes) {
    if (known == dtype) return py::dtype(int{code});
  }
  return py::dtype::from_args(py::module_::import("ml_dtypes").attr("bfloat16"));
}

DType tensor_dtype(const py::dtype& given) {
  for (const auto& [dtype, code] : kNumpyCodes) {
    if (given.equal(py::dtype(int{code}))) return dtype;
  }
  const auto name = py::str(given).cast<std::string>();
  if (name == to_string(DType::kBFloat16)) return DType::kBFloat16;
  throw py::type_error(
      "expected an array of real or complex floats, int8, int32, int64 or bool, found " + name);
}

}  // namespace

std::shared_ptr<const py::object> share(py::object object) {
  return {new py::object(std::move(object)),
          [](const py::object* held) { with_gil([held] { delete held; }); }};
}

Tensor borrow(const py::array& array) {
  const auto rank = static_cast<std::size_t>(array.ndim());
  return Tensor::borrow(array.data(),
                        {Shape(std::span(array.shape(), rank)), tensor_dtype(array.dtype())},
                        {array.strides(), rank}, share(array));
}

Tensor borrow(const OptionalArray& array) { return array ? borrow(*array) : Tensor(); }

std::vector<Tensor> borrow(const std::vector<OptionalArray>& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const OptionalArray& array : arrays) tensors.push_back(borrow(array));
  return tensors;
}

Tensor borrow_any(py::handle array) {
  if (array.is_none()) return {};
  return py::isinstance<py::capsule>(array) ? from_capsule(array) : borrow(array.cast<py::array>());
}

std::vector<Tensor> borrow_all(const py::sequence& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const auto& array : arrays) tensors.push_back(borrow_any(array));
  return tensors;
}

py::object to_numpy(const Tensor& given) {
  if (!given.defined()) return py::none();
  const Tensor tensor = given.detach().to(Device{});
  const auto extents = tensor.shape().extents();
  std::vector<std::int64_t> strides(extents.size());
  auto stride = static_cast<std::int64_t>(size_of(tensor.dtype()));
  if (!strides.empty()) strides[0] = stride * tensor.row_stride();
  for (int axis = tensor.rank() - 1; axis > 0; stride *= extents[axis--]) strides[axis] = stride;

  auto held = std::make_unique<Tensor>(tensor);
  const py::capsule owner(held.get(), [](void* pointer) { delete static_cast<Tensor*>(pointer); });
  return py::array(numpy_dtype(tensor.dtype()), std::vector(extents.begin(), extents.end()),
                   strides, held.release()->matrix().data, owner);
}

py::list to_numpy(Inputs tensors) {
  py::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(to_numpy(tensor));
  return arrays;
}

py::list to_capsules(Inputs tensors) {
  py::list capsules;
  for (const Tensor& tensor : tensors) {
    capsules.append(tensor.defined() ? py::object(to_capsule(tensor)) : py::none());
  }
  return capsules;
}

}  // namespace nearhop::python
