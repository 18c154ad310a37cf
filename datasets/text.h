// Internal: small tests and conversions of the text in a field.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nearhop {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
inline constexpr std::string_view kNotText =
    "expected text, found binary data, or UTF-16 without its byte-order mark";

bool is_ascii_without_nul(std::string_view text);
/// Whether it is UTF-8 without NUL.
bool is_text(std::string_view text);

/// Whether a text begins with that format's banner.
bool is_matrix_market(std::string_view text);

/// As NA, null and the empty text do.
bool means_missing(std::string_view text);

/// Without spaces and tabs at either end.
std::string_view trimmed(std::string_view text);

/// Of ASCII letters alone.
std::string lower_case(std::string_view text);

/// With a decimal point, if any. It may be NaN or infinite.
std::optional<double> parse_number(std::string_view text);

/// Whether it might be a whole number with `separator` before the thousands, as 1,234 might.
bool may_group_thousands(std::string_view text, char separator);

/// "edges.csv: line 12".
std::string line_place(std::string_view file, std::int64_t line);

/// The start of a text, in quotes, for a message.
std::string excerpt(std::string_view text);

/// What is no code point gives bytes that are not UTF-8.
void append_utf8(char32_t code, std::string& text);

bool is_formula(std::string_view text);
/// As a field of a CSV file.
std::string quoted_cell(std::string_view text);
/// In quotes, and after an apostrophe if a spreadsheet would run it as a formula.
std::string text_cell(std::string_view text);

}  // namespace nearhop
