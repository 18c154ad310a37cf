// Internal: the first rows of a text file, and the delimiter that makes a table of them.
#pragma once

#include <nearhop/datasets/table/columns.h>
#include <nearhop/datasets/tokenizer.h>

namespace nearhop::table {

struct SampleRow {
  /// Where it begins, and where the next line does.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::string_view line{};
  Cells cells{};
  bool follows_blank_line = false;

  /// Without empty cells at the end.
  std::int64_t used_width() const;
};

struct Sample {
  char delimiter = ',';
  /// After any line that declares it.
  std::int64_t start = 0;
  /// Those that begin with # or %, and the others that are not blank.
  std::vector<SampleRow> marked{};
  std::vector<SampleRow> rows{};
  /// The most common number of cells, or 0 if no row has two.
  std::int64_t width = 0;
};

/// Whether a marked line goes on as comments do: with a blank, another mark, or nothing.
bool reads_as_comment(std::string_view line);

/// `text` is the start of a file, and may end within a row unless it `is_whole`.
Sample take_sample(const PaddedText& text, bool is_whole, const std::string& file, Schema& schema);

}  // namespace nearhop::table
