#include "arrays.h"

#include <memory>
#include <vector>

namespace nearhop::python {
namespace {

namespace py = pybind11;

py::dtype numpy_dtype(DType dtype) {
  return dispatch_any(dtype, []<class T>() { return py::dtype::of<T>(); });
}

DType tensor_dtype(const py::dtype& given) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt64, DType::kInt32}) {
    if (given.equal(numpy_dtype(dtype))) return dtype;
  }
  throw py::type_error("expected an array of float32, float64, int32 or int64, found " +
                       py::str(given).cast<std::string>());
}

}  // namespace

Tensor borrow(const py::array& array) {
  const auto rank = static_cast<std::size_t>(array.ndim());
  return Tensor::borrow(array.data(),
                        {Shape(std::span(array.shape(), rank)), tensor_dtype(array.dtype())},
                        {array.strides(), rank});
}

Tensor borrow(const std::optional<py::array>& array) { return array ? borrow(*array) : Tensor(); }

py::object to_numpy(const Tensor& tensor) {
  if (!tensor.defined()) return py::none();
  auto held = std::make_unique<Tensor>(tensor.contiguous());
  const void* const data = held->matrix().data;
  const py::capsule owner(held.get(), [](void* pointer) { delete static_cast<Tensor*>(pointer); });
  const auto extents = held.release()->shape().extents();
  return py::array(numpy_dtype(tensor.dtype()), std::vector(extents.begin(), extents.end()), data,
                   owner);
}

}  // namespace nearhop::python
