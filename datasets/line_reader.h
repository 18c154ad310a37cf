// Internal: the lines of a text file, for the formats that are read line by line.
#pragma once

#include <nearhop/datasets/byte_stream.h>
#include <nearhop/datasets/text.h>
#include <nearhop/datasets/tokenizer.h>
#include <nearhop/engine/check.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace nearhop {

/// Drops a byte-order mark, blank lines, and spaces at either end of a line. Lines end in LF, CRLF,
/// CR or the end of the file. Errors are FileErrors.
class LineReader {
 public:
  static constexpr std::int64_t kMaxLineBytes = 1 << 28;

  /// A file as text_of() reads it.
  explicit LineReader(const std::filesystem::path& path,
                      std::int64_t max_line_bytes = kMaxLineBytes);
  LineReader(std::string name, ReadSome read_some);

  /// Goes on to the next line, if there is one. Views of the last line then dangle.
  bool next();
  std::string_view line() const { return line_; }
  const std::string& name() const { return name_; }
  std::string place() const { return line_place(name_, number_); }
  /// The line's fields, cut at the first of `separators` that it holds, or else at runs of blanks.
  std::span<const std::string_view> split(std::string_view separators);
  /// What the last split() cut at.
  char separator() const { return separator_; }

  /// For parsing many lines at once: the text that is at hand after the line, which is padded, and
  /// how many bytes come before it.
  std::string_view ahead() const { return text_.view().substr(position_); }
  std::int64_t offset() const { return dropped_bytes_ + position_; }
  /// As next(), for a line of that length that is at hand, with its end.
  void take(std::int64_t length) {
    ++number_;
    cut_line(length);
  }
  /// Reads what will follow that text, while other threads may be reading that text itself.
  void read_ahead();

  /// Throws "path: line N: message".
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    nearhop::fail<FileError>(place(), message, std::forward<Args>(args)...);
  }

 private:
  bool read_more();
  void cut_line(std::int64_t length) {
    const char* const end = text_.data() + position_ + length;
    line_ = {end - length, end};
    const bool is_crlf = end[0] == '\r' && end[1] == '\n';
    position_ = std::min(position_ + length + (is_crlf ? 2 : 1), text_.size());
  }

  std::string name_;
  ReadSome read_some_;
  std::int64_t max_line_bytes_ = kMaxLineBytes;
  // Small at first, since most of a dataset's files are.
  std::int64_t chunk_bytes_ = 1 << 13;
  PaddedText waiting_;
  bool is_at_end_ = false;
  PaddedText text_;
  std::int64_t dropped_bytes_ = 0;
  std::int64_t position_ = 0;
  std::string_view line_;
  std::int64_t number_ = 0;
  char separator_ = ' ';
  std::vector<std::string_view> fields_;
  PaddedText padded_line_;
  Tokenizer tokenizer_;
};

}  // namespace nearhop
