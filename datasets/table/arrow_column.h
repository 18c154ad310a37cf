// Internal: the values in one column of an Arrow record batch, as text or as numbers.
#pragma once

#include <nearhop/datasets/arrow_abi.h>
#include <nearhop/datasets/tokenizer.h>

#include <array>
#include <optional>
#include <string_view>

namespace nearhop::table {

/// Strings in any layout, integers, floats, decimals and booleans, plain or in a dictionary.
class ArrowColumn {
 public:
  /// Room for any number as text.
  using Digits = std::array<char, 32>;

  static bool can_read(const ArrowSchema& type);
  /// Row 0 is element `offset`. Both structs must outlive it.
  ArrowColumn(const ArrowSchema& type, const ArrowArray& array, std::int64_t offset);

  bool holds_floats() const;
  /// Empty for a null, and for NaN, which is pandas' null. A float comes as digits alone only if it
  /// is exactly a whole number.
  std::string_view text(std::int64_t row, Digits& digits) const;
  /// NaN for a null, and for text that is no number.
  double number(std::int64_t row) const;

  /// Sets `texts` to text() of the first `count` rows, at least one, as copies that fill `room`.
  void copy_texts(std::int64_t count, PaddedText& room, std::vector<std::string_view>& texts) const;
  /// number() of as many rows, from `first` on.
  void copy_numbers(std::int64_t first, std::span<float> numbers) const;

 private:
  enum class Type : std::uint8_t;
  struct Values {
    Type type;
    const ArrowArray* array;
    /// What a decimal's integer is divided by.
    double scale = 1;
  };

  static std::optional<Values> values_of(const ArrowSchema& type, const ArrowArray* array);
  static std::int64_t integer_at(const Values& values, std::int64_t index);
  // Whether each row is a value of that type, in its own place in the buffers.
  bool is_plain(Type type) const;
  // The place of a row's value in the buffers, unless it is null.
  std::optional<std::int64_t> locate(std::int64_t row) const;
  std::optional<std::string_view> string_at(std::int64_t index) const;
  double number_at(std::int64_t index) const;

  Values values_;
  std::optional<Values> indices_;
  std::int64_t offset_;
};

}  // namespace nearhop::table
