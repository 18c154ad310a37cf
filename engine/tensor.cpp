#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/context.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/foreign.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/storage.h>
#include <nearhop/engine/tensor.h>

namespace nearhop {
namespace {

using executor::Recorder;

struct Layout {
  std::shared_ptr<Storage> storage;
  std::int64_t byte_offset = 0;
  TensorSpec spec;
  std::int64_t row_stride = 0;
};

std::int64_t item_bytes(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

bool can_borrow(const void* data, const TensorSpec& spec,
                std::span<const std::int64_t> byte_strides) {
  std::int64_t expected = item_bytes(spec.dtype);
  if (reinterpret_cast<std::intptr_t>(data) % expected != 0) return false;
  for (int axis = spec.shape.rank() - 1; axis > 0; --axis) {
    if (spec.shape[axis] > 1 && byte_strides[axis] != expected) return false;
    expected *= spec.shape[axis];
  }
  return spec.shape.rows() == 1 ||
         (byte_strides[0] >= expected && byte_strides[0] % item_bytes(spec.dtype) == 0);
}

}  // namespace

struct Tensor::Impl {
  static Tensor wrap(Layout layout) {
    if (layout.spec.shape.rows() <= 1) layout.row_stride = layout.spec.shape.cols();
    Tensor tensor;
    tensor.impl_ = std::make_shared<Impl>();
    tensor.impl_->layout = std::move(layout);
    return tensor;
  }

  Layout layout;
  AutogradState autograd;
};

std::string to_string(const TensorSpec& spec) {
  return to_string(spec.dtype) + to_string(spec.shape);
}

Tensor Tensor::empty(const TensorSpec& spec, Device device) {
  auto storage = std::make_shared<Storage>();
  // At least a byte, so that only an undefined tensor has a null pointer.
  storage->bytes = std::max<std::int64_t>(spec.shape.numel() * item_bytes(spec.dtype), 1);
  storage->device = device;
  Allocator& allocator = Context::current(device).allocator();
  if (Recorder* const recorder = Recorder::active()) {
    recorder->add_value(storage);
  } else {
    storage->allocate(allocator);
  }
  return Impl::wrap({std::move(storage), 0, spec, spec.shape.cols()});
}

Tensor Tensor::borrow(const void* data, const TensorSpec& spec,
                      std::span<const std::int64_t> byte_strides,
                      std::shared_ptr<const void> owner) {
  if (spec.shape.numel() == 0) return empty(spec);
  Recorder::forbid("borrows memory that may be gone by the next run; call borrow() beforehand");
  require(data != nullptr, "borrow", "data is null");
  const std::int64_t item = item_bytes(spec.dtype);
  std::array<std::int64_t, Shape::kMaxRank> row_major{};
  if (byte_strides.empty()) {
    std::int64_t stride = item;
    for (int axis = spec.shape.rank() - 1; axis >= 0; stride *= spec.shape[axis--]) {
      row_major.at(axis) = stride;
    }
    byte_strides = std::span(row_major).first(spec.shape.rank());
  }
  require(std::ssize(byte_strides) == spec.shape.rank(), "borrow",
          "expected a stride for each axis of {}, found {}", spec.shape, byte_strides.size());
  if (!can_borrow(data, spec, byte_strides)) {
    Tensor copy = empty(spec);
    copy_strided(data, byte_strides, copy);
    return copy;
  }
  auto storage = std::make_shared<Storage>();
  storage->data = static_cast<std::byte*>(const_cast<void*>(data));  // and never written
  storage->is_borrowed = true;
  storage->is_read_only = true;
  storage->lender = std::move(owner);
  const std::int64_t row_stride = byte_strides.empty() ? 1 : byte_strides[0] / item;
  return Impl::wrap({std::move(storage), 0, spec, row_stride});
}

Tensor borrow_from(Device device, const void* data, const TensorSpec& spec,
                   std::span<const std::int64_t> byte_strides, std::shared_ptr<const void> owner) {
  if (device.is_cpu()) return Tensor::borrow(data, spec, byte_strides, std::move(owner));
  require_available(device);
  if (spec.shape.numel() == 0) return Tensor::empty(spec, device);
  require(std::ssize(byte_strides) == spec.shape.rank() && can_borrow(data, spec, byte_strides),
          "borrow", "the rows of a {} on {} must be contiguous and aligned", spec, device);
  Tensor tensor = Tensor::borrow(data, spec, byte_strides, std::move(owner));
  tensor.storage()->device = device;
  return tensor;
}

Tensor borrow_for_writing(Device device, void* data, const TensorSpec& spec,
                          std::int64_t row_stride, std::shared_ptr<const void> owner) {
  require_available(device);
  if (spec.shape.numel() == 0) return Tensor::empty(spec, device);
  const std::int64_t item = item_bytes(spec.dtype);
  const std::int64_t rows = spec.shape.rows();
  const std::int64_t cols = spec.shape.cols();
  require(rows == 1 || row_stride >= cols, "borrow",
          "the rows of a {} must be at least {} elements apart, found {}", spec, cols, row_stride);
  const TensorSpec flat{{rows, cols}, spec.dtype};
  const std::array strides{row_stride * item, item};
  require(can_borrow(data, flat, strides), "borrow", "a {} must be aligned to be written", spec);
  const Tensor matrix = Tensor::borrow(data, flat, strides, std::move(owner));
  Storage& storage = *matrix.storage();
  storage.device = device;
  storage.bytes = ((rows - 1) * row_stride + cols) * item;
  storage.is_read_only = false;
  return matrix.view(spec.shape);
}

Tensor::Impl& Tensor::impl() const {
  if (!defined()) fail("tensor", "an undefined tensor was used");
  return *impl_;
}

const TensorSpec& Tensor::spec() const { return impl().layout.spec; }
Device Tensor::device() const { return storage()->device; }
std::int64_t Tensor::row_stride() const { return impl().layout.row_stride; }
AutogradState& Tensor::autograd() const { return impl().autograd; }
std::uint64_t Tensor::version() const { return impl().layout.storage->version; }

const std::shared_ptr<Storage>& Tensor::storage() const { return impl().layout.storage; }
std::int64_t Tensor::byte_offset() const { return impl().layout.byte_offset; }

bool Tensor::is_sole_owner() const {
  if (impl_.use_count() != 1 || is_borrowed()) return false;
  const Recorder* const recorder = Recorder::active();
  return storage().use_count() ==
         1 + (recorder != nullptr ? recorder->handles_to(storage().get()) : 0);
}

// In a plan, a result that overwrites an input has another Storage at the same address.
bool Tensor::is_view_of(const Tensor& other) const {
  if (!defined() || !other.defined()) return false;
  return storage() == other.storage() ||
         (storage()->has_memory() && !is_borrowed() && storage()->data == other.storage()->data);
}

bool Tensor::is_borrowed() const { return storage()->is_borrowed; }

bool Tensor::shares_memory_with(const Tensor& other) const {
  const Storage& mine = *storage();
  if (!mine.has_memory() || !other.storage()->has_memory()) return storage() == other.storage();
  const std::byte* const theirs = other.storage()->data + other.byte_offset();
  return std::less_equal{}(mine.data, theirs) && std::less{}(theirs, mine.data + mine.bytes);
}

MatrixRef Tensor::matrix() const {
  if (!defined()) return {};
  Recorder::before_reading(*this);
  return {storage()->data + byte_offset(), row_stride()};
}

MutableMatrixRef Tensor::mutable_matrix() {
  if (!defined()) return {};
  require(!storage()->is_read_only, "tensor", "borrowed memory is read-only; clone() it first");
  Recorder::before_writing(*this);
  ++storage()->version;
  return {storage()->data + byte_offset(), row_stride()};
}

MatrixRef Tensor::matrix(DType expected) const {
  if (defined() && dtype() != expected) fail("tensor", "{} was read as {}", spec(), expected);
  return matrix();
}

MutableMatrixRef Tensor::mutable_matrix(DType expected) {
  matrix(expected);
  return mutable_matrix();
}

double Tensor::item() const {
  require(numel() == 1, "item", "expected one element, found shape {}", shape());
  const Tensor value = device().is_cpu() ? *this : detach().to(Device{});
  return dispatch_any(dtype(), [&]<class T>() { return static_cast<double>(*value.data<T>()); });
}

Tensor Tensor::view(const Shape& shape) const {
  require(shape.numel() == numel(), "view", "cannot see {} as {}", this->shape(), shape);
  require(is_contiguous() || shape.rows() == rows(), "view",
          "the rows of this tensor are not adjacent; call contiguous() first");
  Layout layout = impl().layout;
  if (is_contiguous()) layout.row_stride = shape.cols();
  layout.spec.shape = shape;
  if (!requires_grad()) return Impl::wrap(std::move(layout));
  return with_backward("view", Impl::wrap(std::move(layout)), {this, 1}, [](Backward& pass) {
    pass.add_grad(0, pass.take_grad().contiguous().view(pass.input_spec(0).shape));
  });
}

Tensor Tensor::narrow(int axis, std::int64_t begin, std::int64_t length) const {
  require(axis >= 0 && axis < std::min(rank(), 2), "narrow",
          "axis must be the first or second of {}, found {}", shape(), axis);
  require(begin >= 0 && length >= 0 && length <= shape()[axis] - begin, "narrow",
          "{} entries from {} do not fit axis {} of {}", length, begin, axis, shape());
  Layout layout = impl().layout;
  layout.spec.shape = shape().with(axis, length);
  if (layout.spec.shape.numel() > 0) {
    const std::int64_t step = axis == 0 ? row_stride() : shape().with(1, 1).cols();
    layout.byte_offset += begin * step * item_bytes(dtype());
  }
  if (!requires_grad()) return Impl::wrap(std::move(layout));
  return with_backward("narrow", Impl::wrap(std::move(layout)), {this, 1}, [=](Backward& pass) {
    const Tensor part = pass.take_grad();
    Tensor whole = zeros(pass.input_spec(0), part.device());
    whole.narrow(axis, begin, length).copy_from(part);
    pass.add_grad(0, std::move(whole));
  });
}

Tensor Tensor::view_as(DType dtype) const {
  Layout layout = impl().layout;
  const std::int64_t from = item_bytes(this->dtype());
  const std::int64_t to = item_bytes(dtype);
  layout.spec.dtype = dtype;
  if (from == to) return Impl::wrap(std::move(layout));

  Shape& shape = layout.spec.shape;
  if (rank() == 0) shape = {1};
  if (rank() == 1 && !is_contiguous()) shape = {rows(), 1};
  const int last = shape.rank() - 1;
  const std::int64_t row_bytes = last == 0 ? to : row_stride() * from;
  const auto start = reinterpret_cast<std::intptr_t>(storage()->data) + byte_offset();
  require(shape[last] * from % to == 0 && row_bytes % to == 0 && start % to == 0, "view_as",
          "the rows of this {} are not whole, aligned values of {}", spec(), dtype);
  shape = shape.with(last, shape[last] * from / to);
  layout.row_stride = row_bytes / to;
  return Impl::wrap(std::move(layout));
}

Tensor Tensor::detach() const { return Impl::wrap(impl().layout); }

void Tensor::set_data(const Tensor& values) {
  require(values.shape() == shape(), "set_data", "values must have shape {}, found {}", shape(),
          values.shape());
  Recorder::forbid("moves or converts a parameter; do that beforehand");
  if (storage() != values.storage() || byte_offset() != values.byte_offset() ||
      row_stride() != values.row_stride()) {
    ++storage()->times_replaced;
  }
  if (storage()->is_parameter) values.storage()->is_parameter = true;
  impl().layout = values.impl().layout;
  zero_grad();
}

}  // namespace nearhop
