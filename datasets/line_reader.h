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

  /// Throws "path: line N: message".
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    nearhop::fail<FileError>(place(), message, std::forward<Args>(args)...);
  }

 private:
  bool read_more();

  std::string name_;
  ReadSome read_some_;
  std::int64_t max_line_bytes_ = kMaxLineBytes;
  std::vector<char> text_;
  std::size_t position_ = 0;
  bool follows_return_ = false;
  std::string_view line_;
  std::int64_t number_ = 0;
  PaddedText padded_line_;
  Tokenizer tokenizer_;
};

}  // namespace nearhop
