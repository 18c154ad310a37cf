// Small helpers for stating what a test expects.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nearhop/nearhop.h>

#include <array>
#include <filesystem>
#include <limits>
#include <string>
#include <vector>

#include "support/device.h"

namespace nearhop::test {

using Values = std::vector<double>;
using Ints = std::vector<std::int64_t>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array kReducers{Reduce::kSum, Reduce::kMean, Reduce::kMax, Reduce::kMin};

inline Values values(const Tensor& tensor) { return tensor.to_vector<double>(); }
inline Ints ints(const Tensor& tensor) { return tensor.to_vector<std::int64_t>(); }

/// Tensor's own factories, on device().
inline Tensor empty(const TensorSpec& spec) { return Tensor::empty(spec, device()); }
inline Tensor zeros(const TensorSpec& spec) { return Tensor::zeros(spec, device()); }
inline Tensor full(const TensorSpec& spec, double value) {
  return Tensor::full(spec, value, device());
}
template <class T>
Tensor tensor_of(const std::vector<T>& entries) {
  return Tensor::of(entries).to(device());
}
template <class T>
Tensor tensor_of(const std::vector<T>& entries, const Shape& shape) {
  return tensor_of(entries).view(shape);
}

/// float32, unless asked otherwise.
inline Tensor vector_of(const Values& entries, DType dtype = DType::kFloat32) {
  return Tensor::of(entries).to(dtype).to(device());
}
inline Tensor matrix_of(const Values& entries, std::int64_t cols = 1) {
  return vector_of(entries).view({std::ssize(entries) / cols, cols});
}
inline Tensor leaf(Tensor tensor) { return tensor.set_requires_grad(); }

/// Within `tolerance` times the larger of 1 and the largest finite expected value. NaN matches NaN.
::testing::AssertionResult close(const Values& actual, const Values& expected,
                                 double tolerance = 1e-5);
::testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected);

/// For EXPECT_THAT on a lambda: it throws an Exception whose message holds `text`.
template <class Exception = InvalidArgument>
auto refuses(const std::string& text) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(text));
}

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

/// The most bytes that the engine held on the device during `work`, beyond what it held before.
template <class Work>
std::int64_t peak_growth(const Work& work) {
  release_cached_memory(device());
  const std::int64_t before = memory_use(device()).used_bytes;
  work();
  return memory_use(device()).peak_bytes - before;
}

/// Sets the thread count until the end of the scope.
class Threads {
 public:
  explicit Threads(int count) { set_num_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { set_num_threads(before_); }

 private:
  int before_ = num_threads();
};

/// A new, empty folder, removed at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace nearhop::test
