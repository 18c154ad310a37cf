// Internal: how a text file is laid out, as told from its first rows. docs/formats.md has the
// rules.
#pragma once

#include <nearhop/datasets/table/columns.h>
#include <nearhop/datasets/tokenizer.h>

namespace nearhop::table {

/// What a line is that begins like #word and would fit as a row.
enum class Marked : std::uint8_t { kComment, kRow, kDoubtful };

struct Layout {
  char delimiter = ',';
  /// The length of the titles and the header.
  std::int64_t start = 0;
  Cells header{};
  std::int64_t width = 0;
  /// Whether a row may have more fields than that.
  bool is_ragged = false;
  Columns columns{};
  Marked marked = Marked::kDoubtful;
  bool has_decimal_commas = false;
  /// Of edges: whether nearly all ids in the first rows are digits alone.
  bool has_numbered_ids = false;

  template <class Fields>
  bool fits(const Fields& fields) const {
    if (std::ssize(fields) <= width) return std::ssize(fields) == width;
    return is_ragged || std::all_of(fields.begin() + width, fields.end(),
                                    [](std::string_view field) { return field.empty(); });
  }
};

/// `text` is the start of a file, or all of it if `is_whole`. A file of nothing but blank lines and
/// comments has no layout.
std::optional<Layout> find_layout(const PaddedText& text, bool is_whole, const std::string& file,
                                  Schema& schema);

}  // namespace nearhop::table
