#include <nearhop/datasets/npy.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/allocator.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/half.h>
#include <nearhop/engine/parallel.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

namespace nearhop {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kMaxHeaderBytes = 10'000;  // NumPy's own limit

constexpr std::string_view kNotNumbers =
    "expected an array of real numbers, found text, objects or another type";

// The header is a Python dictionary. This returns the text from the value of `key` on.
std::string_view value_of(std::string_view where, std::string_view text, std::string_view key) {
  const std::size_t colon = text.find(':', text.find(key));
  const std::size_t value = text.find_first_not_of(": ", colon);
  require(value != std::string_view::npos, where, "its header has no {}", key);
  return text.substr(value);
}

Shape parse_shape(std::string_view where, std::string_view text) {
  require(text.starts_with('(') && text.find(')') != std::string_view::npos, where,
          "its header has a malformed shape");
  text = text.substr(1, text.find(')') - 1);
  std::vector<std::int64_t> extents;
  // Python 2 wrote long integers with an L.
  for (std::size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, error] =
        std::from_chars(text.begin() + at, text.end(), extents.emplace_back());
    require(error == std::errc{} && extents.back() >= 0, where, "its header has a malformed shape");
    at = end - text.begin();
  }
  require(extents.size() <= Shape::kMaxRank, where, "it has {} axes", extents.size());
  return Shape(extents);
}

NpyHeader parse_header(std::string_view where, std::string_view text) {
  const std::string_view quoted = value_of(where, text, "descr");
  const std::string_view descr = quoted.substr(1, quoted.find(quoted.front(), 1) - 1);
  const bool is_number =
      descr.size() == 3 && std::string_view("biuf").find(descr[1]) != std::string_view::npos;
  const bool is_string = descr.size() >= 3 && descr.size() <= 7 &&
                         (descr[1] == 'U' || descr[1] == 'S') && descr[2] != '0' &&
                         descr.find_first_not_of("0123456789", 2) == std::string_view::npos;
  require(is_number || is_string, where, kNotNumbers);
  return {std::string(descr.substr(1)), descr[0] == '>',
          value_of(where, text, "fortran_order").starts_with("True"),
          parse_shape(where, value_of(where, text, "shape"))};
}

// The elements, as the file orders them.
class Elements {
 public:
  Elements(const NpyHeader& header, const ReadBytes& read) : header_(header), read_(read) {}

  template <class Stored, class Wide = Stored, class Widen = std::identity>
  Tensor as(Widen widen = {}) const {
    const std::int64_t count = header_.shape.numel();
    Tensor result = Tensor::empty({{count}, dtype_of<Wide>()});
    Wide* const out = result.mutable_data<Wide>();
    if constexpr (std::is_same_v<Stored, Wide>) {
      fill(out, count);
    } else {
      const Buffer<Stored> stored(count);
      fill(stored.data(), count);
      parallel_each(count, 1, [&](std::int64_t i) {
        out[i] = static_cast<Wide>(widen(stored[i]));  // NOLINT(*-signed-char-misuse): a number
      });
    }
    return result;
  }

 private:
  template <class T>
  void fill(T* values, std::int64_t count) const {
    read_(values, count * std::int64_t{sizeof(T)});
    if (!header_.big_endian) return;
    parallel_each(count, 1, [&](std::int64_t i) {
      std::ranges::reverse(std::as_writable_bytes(std::span(values + i, 1)));
    });
  }

  const NpyHeader& header_;
  const ReadBytes& read_;
};

Tensor read_elements(std::string_view where, const NpyHeader& header, const ReadBytes& read) {
  const Elements elements(header, read);
  const std::string& type = header.type;
  if (type == "b1") return elements.as<std::uint8_t, bool>();
  if (type == "i1") return elements.as<std::int8_t, std::int32_t>();
  if (type == "u1") return elements.as<std::uint8_t, std::int32_t>();
  if (type == "i2") return elements.as<std::int16_t, std::int32_t>();
  if (type == "u2") return elements.as<std::uint16_t, std::int32_t>();
  if (type == "i4") return elements.as<std::int32_t>();
  if (type == "u4") return elements.as<std::uint32_t, std::int64_t>();
  if (type == "i8") return elements.as<std::int64_t>();
  if (type == "f2") return elements.as<Float16, float>();
  if (type == "f4") return elements.as<float>();
  if (type == "f8") return elements.as<double>();
  require(type == "u8", where, "its element type, {}, is unknown", type);
  return elements.as<std::uint64_t, std::int64_t>([&](std::uint64_t value) {
    require(std::in_range<std::int64_t>(value), where, "{} does not fit in int64", value);
    return value;
  });
}

bool holds_text(const NpyHeader& header) { return header.type[0] == 'U' || header.type[0] == 'S'; }

std::int64_t item_bytes(const NpyHeader& header) {
  if (!holds_text(header)) return header.type[1] - '0';
  return std::stoll(header.type.substr(1)) * (header.type[0] == 'U' ? 4 : 1);
}

NpyHeader read_header(std::string_view where, std::int64_t size, const ReadBytes& read) {
  std::array<char, kMagic.size() + 2> prefix{};
  read(prefix.data(), prefix.size());
  const char version = prefix[kMagic.size()];
  require(std::string_view(prefix.data(), kMagic.size()) == kMagic && version >= 1 && version <= 3,
          where, "it is not a NumPy array");
  const int length_bytes = version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  read(&length, length_bytes);
  require(length <= kMaxHeaderBytes, where, "its header has {} bytes, and the limit is {}", length,
          kMaxHeaderBytes);
  std::string text(length, ' ');
  read(text.data(), length);
  NpyHeader header = parse_header(where, text);

  const std::int64_t item = item_bytes(header);
  const std::int64_t found = size - std::ssize(prefix) - length_bytes - length;
  require(header.shape.numel() * item == found, where, "its shape {} needs {} bytes, but it has {}",
          header.shape, header.shape.numel() * item, found);
  return header;
}

Tensor read_numbers(std::string_view where, const NpyHeader& header, const ReadBytes& read) {
  require(!holds_text(header), where, kNotNumbers);
  const Tensor flat = read_elements(where, header, read);
  if (!header.fortran_order) return flat.view(header.shape);

  std::vector<std::int64_t> strides{static_cast<std::int64_t>(size_of(flat.dtype()))};
  for (const std::int64_t extent : header.shape.extents())
    strides.push_back(strides.back() * extent);
  strides.pop_back();
  Tensor row_major = Tensor::empty({header.shape, flat.dtype()});
  copy_strided(flat.matrix().data, strides, row_major);
  return row_major;
}

std::string_view as_utf8(std::string_view utf32, bool is_big_endian, std::string& room) {
  const std::size_t length = utf32.size() / 4;
  const auto code_at = [=](std::size_t i) {
    std::uint32_t code = 0;
    std::memcpy(&code, &utf32[4 * i], sizeof code);
    return is_big_endian ? __builtin_bswap32(code) : code;
  };
  room.resize(length);
  std::uint32_t all = 0;
  char* const ascii = room.data();
  for (std::size_t i = 0; i < length; ++i) {
    all |= code_at(i);
    ascii[i] = static_cast<char>(code_at(i));
  }
  if (all < 0x80) return room;
  room.clear();
  for (std::size_t i = 0; i < length; ++i) append_utf8(code_at(i), room);
  return room;
}

}  // namespace

Tensor read_npy(std::string_view where, std::int64_t size, const ReadBytes& read) {
  return read_numbers(where, read_header(where, size, read), read);
}

NpyRows::NpyRows(std::string where, std::int64_t size, ReadBytes read)
    : where_(std::move(where)), read_(std::move(read)), header_(read_header(where_, size, read_)) {}

std::int64_t NpyRows::text_bytes() const { return holds_text(header_) ? item_bytes(header_) : 0; }

Tensor NpyRows::next_numbers(std::int64_t rows) const {
  NpyHeader part = header_;
  part.shape = shape().with(0, rows);
  return read_numbers(where_, part, read_);
}

std::vector<std::string> NpyRows::next_strings(std::int64_t count) const {
  const std::int64_t width = text_bytes();
  std::string bytes(count * width, '\0');
  read_(bytes.data(), count * width);
  std::vector<std::string> strings;
  strings.reserve(count);
  std::string converted;
  for (std::int64_t i = 0; i < count; ++i) {
    std::string_view text(&bytes[i * width], width);
    if (header_.type[0] == 'U') text = as_utf8(text, header_.big_endian, converted);
    require(is_text(strings.emplace_back(text.substr(0, text.find_last_not_of('\0') + 1))), where_,
            "it has a string that is not Unicode");
  }
  return strings;
}

std::string npy_header(const TensorSpec& spec) {
  require(spec.dtype != DType::kBFloat16, "npy", "NumPy has no bfloat16");
  char kind = is_floating(spec.dtype) ? 'f' : 'i';
  if (spec.dtype == DType::kBool) kind = 'b';
  if (is_complex(spec.dtype)) kind = 'c';
  return npy_header(fmt::format("{}{}", kind, size_of(spec.dtype)), spec.shape);
}

std::string npy_header(std::string_view type, const Shape& shape) {
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                  fmt::join(shape.extents(), ", "), shape.rank() == 1 ? "," : "");
  // The magic, the version and the length take ten bytes, and the whole is padded to 64.
  constexpr std::int64_t kPrefixBytes = 10;
  text.resize(round_up(kPrefixBytes + std::ssize(text) + 1, 64) - kPrefixBytes, ' ');
  text.back() = '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace nearhop
