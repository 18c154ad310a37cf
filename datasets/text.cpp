#include <fmt/format.h>
#include <nearhop/datasets/text.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>

namespace nearhop {

bool is_ascii_without_nul(std::string_view text) {
  const auto is_plain = [](char c) { return static_cast<std::int8_t>(c) > 0; };
  if (text.size() < 8) return std::ranges::all_of(text, is_plain);
  // Taking 1 from a NUL sets its top bit.
  const auto flags_at = [=](std::size_t at) {
    std::uint64_t word = 0;
    std::memcpy(&word, &text[at], sizeof word);
    return word | (word - 0x0101010101010101);
  };
  std::uint64_t flags = flags_at(text.size() - 8);
  for (std::size_t at = 0; at + 8 < text.size(); at += 8) flags |= flags_at(at);
  return (flags & 0x8080808080808080) == 0;
}

bool is_text(std::string_view text) {
  if (is_ascii_without_nul(text)) return true;
  // Below these, a code of that many bytes would have fitted in fewer.
  constexpr std::array<std::uint32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  for (std::size_t at = 0; at < text.size();) {
    const auto first = static_cast<unsigned char>(text[at++]);
    const int length = std::countl_one(first);
    if (first == 0) return false;
    if (length == 0) continue;
    if (length == 1 || length > 4 || at + length - 1 > text.size()) return false;
    std::uint32_t code = first & (0x7FU >> length);
    for (int i = 1; i < length; ++i) {
      const auto next = static_cast<unsigned char>(text[at++]);
      if (std::countl_one(next) != 1) return false;
      code = (code << 6) | (next & 0x3FU);
    }
    if (code < kLeast[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  }
  return true;
}

bool is_matrix_market(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  const std::string start = lower_case(text.substr(0, 14));
  return start == "%%matrixmarket" || start.starts_with("%matrixmarket");
}

bool means_missing(std::string_view text) {
  constexpr std::array<std::string_view, 7> kWords{"", "na", "n/a", "#n/a", "nan", "null", "none"};
  return text.size() <= 4 && std::ranges::find(kWords, lower_case(text)) != kWords.end();
}

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
  while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::optional<double> parse_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

bool may_group_thousands(std::string_view text, char separator) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const std::size_t at = text.find(separator);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return at >= 1 && at <= 3 && text.size() == at + 4 && text[0] != '0' &&
         std::ranges::all_of(text.substr(at + 1), is_digit);
}

std::string line_place(std::string_view file, std::int64_t line) {
  return fmt::format("{}: line {}", file, line);
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kMaxBytes = 60;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return fmt::format("{:?}{}", text.substr(0, kMaxBytes), text.size() > kMaxBytes ? "..." : "");
}

void append_utf8(char32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  if (code > 0x10FFFF) return text.push_back('\xFF');
  const unsigned length = 2U + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>(0xFF00U >> length | code >> 6 * (length - 1));
  for (unsigned left = length - 1; left > 0; --left) {
    text += static_cast<char>(0x80U | (code >> 6 * (left - 1) & 0x3FU));
  }
}

bool is_formula(std::string_view text) {
  return !text.empty() && std::string_view("=+-@\t\r").find(text.front()) != std::string_view::npos;
}

std::string quoted_cell(std::string_view text) {
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string text_cell(std::string_view text) {
  return is_formula(text) ? quoted_cell(std::string("'").append(text)) : quoted_cell(text);
}

}  // namespace nearhop
