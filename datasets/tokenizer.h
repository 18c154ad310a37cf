// Internal: cuts delimited text into rows and fields.
//
// One vectorised pass marks each delimiter and line end in a bitmap, so that a field costs a few
// instructions whatever its length. Only fields with quotes or padding are looked at further.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nearhop {

/// Text that a Tokenizer may read past the end of. It keeps its memory when it shrinks.
class PaddedText {
 public:
  static constexpr std::int64_t kPadding = 96;

  char* data() { return bytes_.data(); }
  std::int64_t size() const { return size_; }
  std::string_view view() const { return {bytes_.data(), bytes_.data() + size_}; }

  /// Puts a line feed after the end.
  void resize(std::int64_t size) {
    if (std::ssize(bytes_) < size + kPadding) bytes_.resize(size + kPadding);
    bytes_[size_ = size] = '\n';
  }
  void assign(std::string_view text) {
    resize(std::ssize(text));
    text.copy(data(), text.size());
  }

 private:
  std::vector<char> bytes_;
  std::int64_t size_ = 0;
};

/// A field loses the blanks around it. One that begins with a double quote runs to the closing one,
/// over delimiters and line ends, and "" within it is a quote. Lines end in LF, CRLF or CR.
class Tokenizer {
 public:
  /// A space as the delimiter stands for any run of spaces and tabs. Fields stay valid, and padded
  /// like `text`, until the next call.
  void start(const PaddedText& text, char delimiter);

  bool at_end() const { return position_ >= size_; }
  /// Where the next row begins.
  std::int64_t position() const { return position_; }
  /// Whether all the text is ASCII other than NUL.
  bool is_ascii() const { return is_ascii_; }

  /// The next row, of at least one field. A line that begins with # or % is one row, whatever its
  /// quotes.
  std::span<const std::string_view> next_row() {
    has_stray_quote_ = false;
    std::int64_t at = position_;
    std::size_t count = 0;
    for (;; ++at) {
      if (count == fields_.size()) [[unlikely]]
        fields_.resize(2 * count + 8);
      const std::int64_t stop = next_stop(at);
      if (stop > at && is_plain(text_[at]) && is_plain(text_[stop - 1])) [[likely]] {
        fields_[count++] = {text_ + at, text_ + stop};
        at = stop;
      } else {
        at = read_other_field(at, count);
      }
      if (text_[at] == '\n' || text_[at] == '\r') break;
    }
    position_ = at + (text_[at] == '\r' && text_[at + 1] == '\n' ? 2 : 1);
    return {fields_.data(), count};
  }

  /// Whether a field of that row began with a quote that did not close at its end. Such a field is
  /// taken as it stands.
  bool has_stray_quote() const { return has_stray_quote_; }
  /// Whether any quote so far was still open at the end of the text.
  bool ran_out() const { return ran_out_; }

  /// The line that begins at `position`, without its end.
  std::string_view line_at(std::int64_t position) const;

 private:
  // Neither a blank nor a quote, nor the first byte of a byte-order mark.
  static bool is_plain(char c) { return static_cast<unsigned char>(c) > '"' && c != '\xEF'; }

  std::int64_t next_stop(std::int64_t from) const {
    constexpr int kSureBits = 56;
    for (auto at = static_cast<std::uint64_t>(from);; at += kSureBits) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, stops_.data() + at / 8, sizeof(bits));
      bits >>= at % 8;
      if (bits != 0) return static_cast<std::int64_t>(at) + std::countr_zero(bits);
    }
  }

  bool is_blank(char c) const { return c == ' ' || (c == '\t' && delimiter_ != '\t'); }
  // Both add at most one field, and return where it stops.
  std::int64_t read_other_field(std::int64_t at, std::size_t& count);
  std::int64_t read_quoted(std::int64_t opening, std::size_t& count);
  bool row_is_marked();
  std::string_view unescaped(std::string_view quoted);

  const char* text_ = nullptr;
  std::int64_t size_ = 0;
  std::int64_t position_ = 0;
  char delimiter_ = ',';
  bool is_ascii_ = true;
  bool has_stray_quote_ = false;
  bool ran_out_ = false;
  // Whether the row at `judged_row_` begins with # or %.
  std::int64_t judged_row_ = -1;
  bool is_marked_ = false;
  std::vector<std::uint8_t> stops_;
  std::vector<std::string_view> fields_;
  PaddedText unescaped_;
  std::int64_t unescaped_bytes_ = 0;
};

/// Whether a Tokenizer can cut at it.
bool is_delimiter(char c);

/// Whether all its fields are empty.
bool is_blank_row(std::span<const std::string_view> fields);

/// Whether a line begins with # or %, after any blanks.
bool is_marked(std::string_view line);

/// The number of line ends.
std::int64_t count_lines(std::string_view text);

/// The length of the rows at the start of `text` that would be the same whatever followed it.
std::int64_t whole_rows(const PaddedText& text, char delimiter);

}  // namespace nearhop
