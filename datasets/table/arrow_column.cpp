#include <nearhop/datasets/table/arrow_column.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>

#include <charconv>
#include <cmath>
#include <cstring>

namespace nearhop::table {

// In the order of kFormats.
enum class ArrowColumn::Type : std::uint8_t {
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kBool,
  kFloat32,
  kFloat64,
  kString,
  kLargeString,
  kStringView,
  kNull,
  kDecimal
};

namespace {

constexpr std::array<std::string_view, 15> kFormats{"c", "C", "s", "S", "i", "I",  "l", "L",
                                                    "b", "f", "g", "u", "U", "vu", "n"};

// Buffers need not be aligned.
template <class T>
T element(const ArrowArray& array, std::int64_t index) {
  T value{};
  std::memcpy(&value, static_cast<const char*>(array.buffers[1]) + index * sizeof(T), sizeof(T));
  return value;
}

bool bit_at(const void* bits, std::int64_t index) {
  return (static_cast<const std::uint8_t*>(bits)[index / 8] >> index % 8 & 1) != 0;
}

bool is_null(const ArrowArray& array, std::int64_t index) {
  return array.null_count != 0 && array.buffers[0] != nullptr && !bit_at(array.buffers[0], index);
}

template <class Offset>
std::string_view between_offsets(const ArrowArray& array, std::int64_t index) {
  const auto* const text = static_cast<const char*>(array.buffers[2]);
  return {text + element<Offset>(array, index), text + element<Offset>(array, index + 1)};
}

// A view holds a length, and then a short string or else a prefix, a buffer and an offset.
std::string_view in_view(const ArrowArray& array, std::int64_t index) {
  constexpr std::int32_t kMostInline = 12;
  const auto [length, prefix, buffer, offset] = element<std::array<std::int32_t, 4>>(array, index);
  const char* const text = length <= kMostInline
                               ? static_cast<const char*>(array.buffers[1]) + 16 * index + 4
                               : static_cast<const char*>(array.buffers[2 + buffer]) + offset;
  return {text, text + length};
}

template <class T>
std::string_view written(T value, ArrowColumn::Digits& digits) {
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

template <class Integer>
void copy_integers(const ArrowArray& array, std::int64_t first, PaddedText& room,
                   std::span<std::string_view> texts) {
  constexpr std::int64_t kLongest = 20;
  room.resize(kLongest * std::ssize(texts));
  char* next = room.data();
  for (std::string_view& text : texts) {
    const auto value = element<Integer>(array, first++);
    // 32-bit division is the faster.
    char* const end =
        std::in_range<std::uint32_t>(value)
            ? std::to_chars(next, next + kLongest, static_cast<std::uint32_t>(value)).ptr
            : std::to_chars(next, next + kLongest, value).ptr;
    text = {std::exchange(next, end), end};
  }
  room.resize(next - room.data());
}

template <class Offset>
void copy_strings(const ArrowArray& array, std::int64_t first, PaddedText& room,
                  std::span<std::string_view> texts) {
  const char* const begin = between_offsets<Offset>(array, first).begin();
  room.assign({begin, between_offsets<Offset>(array, first + std::ssize(texts) - 1).end()});
  for (std::int64_t row = 0; row < std::ssize(texts); ++row) {
    const std::string_view text = between_offsets<Offset>(array, first + row);
    texts[row] = {room.data() + (text.data() - begin), text.size()};
  }
}

}  // namespace

std::optional<ArrowColumn::Values> ArrowColumn::values_of(const ArrowSchema& type,
                                                          const ArrowArray* array) {
  std::string format = type.format;
  // Old Parquet files store strings as bytes, in the same layouts.
  if (format == "z" || format == "vz") format.back() = 'u';
  if (format == "Z") format = "U";
  if (const auto* const found = std::ranges::find(kFormats, format); found != kFormats.end())
    return Values{static_cast<Type>(found - kFormats.begin()), array};
  // d:PRECISION,SCALE has 128 bits, unless a third number says otherwise.
  if (format.starts_with("d:") && std::ranges::count(format, ',') == 2 && format.ends_with(",128"))
    format.resize(format.rfind(','));
  const std::optional<double> scale = parse_number(format.substr(format.find(',') + 1));
  if (!format.starts_with("d:") || !scale) return std::nullopt;
  return Values{Type::kDecimal, array, std::pow(10, *scale)};
}

bool ArrowColumn::can_read(const ArrowSchema& type) {
  return values_of(type.dictionary != nullptr ? *type.dictionary : type, nullptr).has_value();
}

ArrowColumn::ArrowColumn(const ArrowSchema& type, const ArrowArray& array, std::int64_t offset)
    : values_(values_of(type, &array).value_or(Values{Type::kNull, &array})),
      offset_(offset + array.offset) {
  if (type.dictionary == nullptr) return;
  indices_ = values_;
  values_ = values_of(*type.dictionary, array.dictionary).value_or(Values{Type::kNull, &array});
}

bool ArrowColumn::holds_floats() const {
  return values_.type == Type::kFloat32 || values_.type == Type::kFloat64 ||
         values_.type == Type::kDecimal;
}

std::int64_t ArrowColumn::integer_at(const Values& values, std::int64_t index) {
  const ArrowArray& array = *values.array;
  switch (values.type) {
    case Type::kInt8:
      return element<std::int8_t>(array, index);
    case Type::kUint8:
      return element<std::uint8_t>(array, index);
    case Type::kInt16:
      return element<std::int16_t>(array, index);
    case Type::kUint16:
      return element<std::uint16_t>(array, index);
    case Type::kInt32:
      return element<std::int32_t>(array, index);
    case Type::kUint32:
      return element<std::uint32_t>(array, index);
    case Type::kBool:
      return bit_at(array.buffers[1], index) ? 1 : 0;
    default:
      return element<std::int64_t>(array, index);
  }
}

std::optional<std::int64_t> ArrowColumn::locate(std::int64_t row) const {
  if (values_.type == Type::kNull) return std::nullopt;
  std::int64_t index = offset_ + row;
  if (indices_) {
    if (is_null(*indices_->array, index)) return std::nullopt;
    index = integer_at(*indices_, index);
    require(index >= 0 && index < values_.array->length, "the table",
            "entry {} is not among the {} of its dictionary", index, values_.array->length);
    index += values_.array->offset;
  }
  return is_null(*values_.array, index) ? std::nullopt : std::optional(index);
}

std::optional<std::string_view> ArrowColumn::string_at(std::int64_t index) const {
  switch (values_.type) {
    case Type::kString:
      return between_offsets<std::int32_t>(*values_.array, index);
    case Type::kLargeString:
      return between_offsets<std::int64_t>(*values_.array, index);
    case Type::kStringView:
      return in_view(*values_.array, index);
    default:
      return std::nullopt;
  }
}

double ArrowColumn::number_at(std::int64_t index) const {
  const ArrowArray& array = *values_.array;
  switch (values_.type) {
    case Type::kFloat32:
      return element<float>(array, index);
    case Type::kFloat64:
      return element<double>(array, index);
    case Type::kUint64:
      return static_cast<double>(element<std::uint64_t>(array, index));
    case Type::kDecimal:
      return static_cast<double>(element<__int128_t>(array, index)) / values_.scale;
    default:
      return static_cast<double>(integer_at(values_, index));
  }
}

std::string_view ArrowColumn::text(std::int64_t row, Digits& digits) const {
  const std::optional<std::int64_t> index = locate(row);
  if (!index) return {};
  if (const auto string = string_at(*index)) return *string;
  if (values_.type == Type::kUint64)
    return written(element<std::uint64_t>(*values_.array, *index), digits);
  if (!holds_floats()) return written(integer_at(values_, *index), digits);
  const double value = number_at(*index);
  if (std::isnan(value)) return {};
  // Beyond this, neighbouring whole numbers share a float.
  const double exact = values_.type == Type::kFloat32 ? 0x1p24 : 0x1p53;
  if (value == std::trunc(value) && std::abs(value) < exact)
    return written(static_cast<std::int64_t>(value), digits);
  const auto format =
      std::abs(value) < exact ? std::chars_format::general : std::chars_format::scientific;
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, format).ptr};
}

double ArrowColumn::number(std::int64_t row) const {
  const std::optional<std::int64_t> index = locate(row);
  if (!index) return NAN;
  if (const auto string = string_at(*index)) return parse_number(*string).value_or(NAN);
  return number_at(*index);
}

bool ArrowColumn::is_plain(Type type) const {
  const ArrowArray& array = *values_.array;
  return values_.type == type && !indices_ &&
         (array.null_count == 0 || array.buffers[0] == nullptr);
}

void ArrowColumn::copy_texts(std::int64_t count, PaddedText& room,
                             std::vector<std::string_view>& texts) const {
  texts.resize(count);
  const ArrowArray& array = *values_.array;
  if (is_plain(Type::kInt32)) return copy_integers<std::int32_t>(array, offset_, room, texts);
  if (is_plain(Type::kInt64)) return copy_integers<std::int64_t>(array, offset_, room, texts);
  if (is_plain(Type::kString)) return copy_strings<std::int32_t>(array, offset_, room, texts);
  if (is_plain(Type::kLargeString)) return copy_strings<std::int64_t>(array, offset_, room, texts);
  Digits digits{};
  std::vector<std::int64_t> ends{0};
  room.resize(0);
  for (std::int64_t row = 0; row < count; ++row) {
    const std::string_view own = text(row, digits);
    room.resize(ends.back() + std::ssize(own));
    own.copy(room.data() + ends.back(), own.size());
    ends.push_back(room.size());
  }
  for (std::int64_t row = 0; row < count; ++row)
    texts[row] = {room.data() + ends[row], room.data() + ends[row + 1]};
}

void ArrowColumn::copy_numbers(std::int64_t first, std::span<float> numbers) const {
  if (is_plain(Type::kFloat32)) {
    const auto* const bytes = static_cast<const char*>(values_.array->buffers[1]);
    std::memcpy(numbers.data(), bytes + sizeof(float) * (offset_ + first), numbers.size_bytes());
  } else {
    for (float& value : numbers) value = static_cast<float>(number(first++));
  }
}

}  // namespace nearhop::table
