// Internal: parses, on all threads, the lines ahead of a LineReader that are nothing but numbers.
//
// Any other line is passed over, and left for the reader's owner to take in its turn. So the rules
// for untidy text, and every error, stay in one serial place.
#pragma once

#include <nearhop/datasets/line_reader.h>

namespace nearhop {

class PlainRows {
 public:
  struct Form {
    std::int64_t width = 0;
    /// Spaces may stand around it.
    char separator = ',';
    double largest = 0;
  };

  /// If the reader's next line has that form, goes on to it and returns its numbers, which last
  /// until the next call. Otherwise returns null.
  const double* next(LineReader& lines, const Form& form) {
    const bool is_at_hand =
        line_ != end_ && line_->offset == lines.offset() && form.width == form_.width;
    if (!is_at_hand && !seek(lines, form)) return nullptr;
    lines.take(line_++->length);
    return std::exchange(numbers_, numbers_ + form.width);
  }

 private:
  struct Line {
    std::int64_t offset;
    std::int64_t length;
  };
  struct alignas(64) Piece {
    std::vector<Line> lines;
    std::vector<double> numbers;
  };

  bool seek(LineReader& lines, const Form& form);
  void parse_ahead(LineReader& lines);
  void parse(std::string_view text, std::int64_t offset, Piece& piece) const;

  Form form_;
  std::vector<Piece> pieces_;
  std::size_t next_piece_ = 0;
  std::int64_t parsed_end_ = 0;
  // What is left of a piece.
  const Line* line_ = nullptr;
  const Line* end_ = nullptr;
  const double* numbers_ = nullptr;
};

}  // namespace nearhop
