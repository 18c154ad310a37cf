// Internal: builds error messages. Public headers leave this out, so that users need no fmt.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nearhop/engine/error.h>
#include <nearhop/engine/tensor.h>

#include <algorithm>
#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace nearhop {

template <class T>
concept Printable = std::same_as<T, Shape> || std::same_as<T, DType> || std::same_as<T, Device> ||
                    std::same_as<T, TensorSpec>;

}  // namespace nearhop

// Defined in check.cpp, or each file would compile fmt's padding of text anew.
template <nearhop::Printable T>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  fmt::format_context::iterator format(const T& value, fmt::format_context& context) const;
};

namespace nearhop {

/// "where: message".
std::string describe_failure(std::string_view where, fmt::string_view message,
                             fmt::format_args args);

/// Throws that.
template <class Exception = InvalidArgument, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view where,
                                                 fmt::format_string<Args...> message,
                                                 Args&&... args) {
  throw Exception(describe_failure(where, message, fmt::make_format_args(args...)));
}

template <class Exception = InvalidArgument, class... Args>
void require(bool holds, std::string_view where, fmt::format_string<Args...> message,
             Args&&... args) {
  if (!holds) [[unlikely]] {
    fail<Exception>(where, message, std::forward<Args>(args)...);
  }
}

/// The enumerator whose position among `names` is that of `name`.
template <class Enum>
Enum parse_enum(std::string_view where, std::span<const std::string_view> names,
                std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail(where, "expected one of {}; found '{}'", fmt::join(names, ", "), name);
  return static_cast<Enum>(found - names.begin());
}

/// float32 or float64.
void require_float(std::string_view where, std::string_view name, const Tensor& tensor);
/// The 16-bit types too.
void require_real(std::string_view where, std::string_view name, const Tensor& tensor);
/// float32, float64 or one of the index types.
void require_number(std::string_view where, std::string_view name, const Tensor& tensor);

/// For operands that apply() does not see together, such as a graph and a tensor.
void require_same_device(std::string_view where, std::string_view name, Device device,
                         std::string_view other_name, Device other);

void require_spec(std::string_view where, std::string_view name, const Tensor& tensor,
                  const TensorSpec& expected);

/// Requires `narrow` to have one value for each row, head or element of `wide`: after the first,
/// its extents are the leading ones of `wide`, and then all 1. It has the type of `wide`, or is
/// float32 beside a 16-bit one.
void require_broadcast(std::string_view where, std::string_view narrow_name, const Tensor& narrow,
                       std::string_view wide_name, const Tensor& wide);

}  // namespace nearhop
