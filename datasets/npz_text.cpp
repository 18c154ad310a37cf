#include <nearhop/datasets/npy.h>
#include <nearhop/datasets/npz_text.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>

#include <bit>

namespace nearhop {
namespace {

// Padded ids may take this much, or else this many times what they would take unpadded.
constexpr std::int64_t kMaxPaddedBytes = 256 << 20;
constexpr std::int64_t kMaxPaddingFactor = 8;

bool starts_character(char byte) { return std::countl_one(static_cast<std::uint8_t>(byte)) != 1; }

}  // namespace

void TextWidth::add(std::string_view text) {
  const std::int64_t length = std::ranges::count_if(text, starts_character);
  ++rows_;
  characters_ += length;
  if (length > width_) longest_ = text;
  width_ = std::max(width_, length);
}

std::int64_t TextWidth::checked(const std::filesystem::path& path) const {
  const std::int64_t padded = 4 * rows_ * width_;
  require<FileError>(padded <= std::max(kMaxPaddedBytes, kMaxPaddingFactor * 4 * characters_),
                     path.string(),
                     "an .npz file pads each id to the longest, {} of {} characters, which would "
                     "take {}; write another format, such as .csv",
                     excerpt(longest_), width_, format_bytes(static_cast<double>(padded)));
  return width_;
}

void decode_utf8(std::string_view text, char32_t* characters) {
  std::int64_t at = -1;
  for (const char letter : text) {
    const auto byte = static_cast<std::uint8_t>(letter);
    if (starts_character(letter)) {
      characters[++at] = byte & (0x7FU >> static_cast<unsigned>(std::countl_one(byte)));
    } else if (at >= 0) {
      characters[at] = characters[at] << 6U | (byte & 0x3FU);
    }
  }
}

ZipEntry text_entry(const std::filesystem::path& path, const std::string& name,
                    std::vector<std::string_view> texts) {
  TextWidth widest;
  for (const std::string_view text : texts) widest.add(text);
  const std::int64_t width = widest.checked(path);
  const std::int64_t rows = std::ssize(texts);
  const auto next = [texts = std::move(texts), width, row = 0L,
                     padded = std::u32string()]() mutable {
    padded.assign(width, 0);
    decode_utf8(texts.at(row++), padded.data());
    return std::string_view(reinterpret_cast<const char*>(padded.data()), 4 * padded.size());
  };
  return {name + ".npy", npy_header(fmt::format("U{}", width), {rows}), 4 * rows * width, next};
}

}  // namespace nearhop
