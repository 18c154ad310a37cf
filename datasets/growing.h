// Internal: a vector that is filled as a file is read, and then becomes a tensor without a copy.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// Its memory follows what the file holds, and not what it claims. Unlike a std::vector's, that
/// comes from the engine's pool, on huge pages.
template <class T>
class Growing {
 public:
  /// It grows past `expected` only if it must.
  explicit Growing(std::int64_t expected = 0) : expected_(expected) {}

  std::int64_t size() const { return size_; }
  T operator[](std::int64_t index) const { return data_[index]; }
  void push_back(T value) { *extend(1) = value; }
  /// Returns the new elements, uninitialised.
  T* extend(std::int64_t count) {
    if (size_ + count > capacity_) [[unlikely]]
      grow(size_ + count);
    return data_ + std::exchange(size_, size_ + count);
  }
  Tensor tensor() const { return values_.narrow(0, 0, size_); }

 private:
  void grow(std::int64_t least) {
    capacity_ = least <= expected_ ? std::min(8 * least + 1024, expected_) : 2 * least + 1024;
    Tensor larger = Tensor::empty({{capacity_}, dtype_of<T>()});
    data_ = std::copy_n(data_, size_, larger.mutable_data<T>()) - size_;
    values_ = std::move(larger);
  }

  std::int64_t expected_;
  Tensor values_ = Tensor::empty({{0}, dtype_of<T>()});
  T* data_ = nullptr;
  std::int64_t size_ = 0;
  std::int64_t capacity_ = 0;
};

}  // namespace nearhop
