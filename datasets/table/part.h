// Internal: one file or stream of a table. It is cut into pieces by one thread, and any thread
// parses a piece.
#pragma once

#include <nearhop/datasets/table/columns.h>
#include <nearhop/datasets/tokenizer.h>

#include <array>
#include <cmath>
#include <limits>
#include <memory>

namespace nearhop::table {

/// The good rows of a piece. A worker keeps one, with its scratch memory.
struct Rows {
  /// Followed by at least PaddedText::kPadding readable bytes. Without a second column, `second`
  /// repeats `first`. `numbers` is in row-major order.
  std::vector<std::string_view> first;
  std::vector<std::string_view> second;
  std::vector<float> numbers;
  /// Names a row for a message.
  std::function<std::string(std::int64_t row)> place;

  /// Where each row is in its piece.
  std::vector<std::int32_t> origins;
  Tokenizer tokenizer;
  std::array<PaddedText, 2> copies;
};

/// Lines of one kind that the user should hear of.
struct Skipped {
  std::int64_t count = 0;
  std::string first{};

  template <class Describe>
  void add(const Describe& describe) {
    if (count++ == 0) first = describe();
  }
  void merge(const Skipped& later) {
    if (count == 0) first = later.first;
    count += later.count;
  }
};

struct Tally {
  std::int64_t rows = 0;
  Skipped bad{};
  /// Comments that would fit as rows, and copies of the header.
  Skipped comments{};
  Skipped headers{};
  /// Rows that were kept: with words among numbered ids, and with quotes around likely rows.
  Skipped odd_ids{};
  Skipped long_quotes{};
  /// Lines for the rejects file, if there is one.
  std::string rejects{};

  /// `unit` is "line" or "row". Returns false once there are too many to go on.
  bool reject(const InputOptions& options, std::string_view file, std::string_view unit,
              std::int64_t number, std::string_view reason, std::string_view text);
};

struct Piece {
  PaddedText text;
  /// Appends to empty rows.
  std::function<void(const PaddedText& text, Rows& rows, Tally& tally)> parse;
};

class Part {
 public:
  virtual ~Part() = default;
  /// Returns false at the end. A piece may outlive its part, but not the schema.
  virtual bool next(Piece& piece) = 0;
  /// Stored bytes, where that is known.
  virtual std::int64_t bytes_read() const { return 0; }
  /// At the end.
  virtual std::optional<InputFile> describe() const = 0;
};

/// These choose their columns at once, unless there are none.
std::unique_ptr<Part> open_text(const std::filesystem::path& path, Schema& schema);
std::unique_ptr<Part> open_parquet(const std::filesystem::path& path, Schema& schema);
/// Releases the stream, even if it throws.
std::unique_ptr<Part> open_arrow(ArrowArrayStream* stream, Schema& schema);

/// What makes the two texts of a row unfit, or nothing.
std::string text_problem(Kind kind, std::string_view first, std::string_view second);

inline bool is_fit_number(const Schema& schema, double value) {
  return std::abs(value) <= std::numeric_limits<float>::max() &&
         (value >= 0 || schema.options().allow_negative_weights);
}
std::string number_problem(const Schema& schema, const Cells& header, std::int64_t column,
                           std::string_view found);

}  // namespace nearhop::table
