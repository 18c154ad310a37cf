#include <nearhop/datasets/text.h>
#include <nearhop/datasets/tokenizer.h>

#include <algorithm>
#include <array>

namespace nearhop {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::int64_t kBlock = 64;

constexpr std::uint8_t as_bit(bool holds) { return holds ? 1 : 0; }

// The inner loops have no branches, so that any compiler makes vectors of them.
void mark_stops(const char* text, std::int64_t blocks, char delimiter, std::uint8_t* stops) {
  const char other = delimiter == ' ' ? '\t' : delimiter;
  for (std::int64_t block = 0; block < blocks; ++block, text += kBlock) {
    std::array<std::uint8_t, kBlock> flags{};
    for (std::int64_t i = 0; i < kBlock; ++i) {
      flags[i] = as_bit(text[i] == delimiter) | as_bit(text[i] == other) | as_bit(text[i] == '\n') |
                 as_bit(text[i] == '\r');
    }
    for (const std::uint64_t eight : std::bit_cast<std::array<std::uint64_t, 8>>(flags)) {
      // The product gathers the low bit of each byte in its top byte.
      *stops++ = eight * 0x0102040810204080 >> 56;
    }
  }
}

// An even run of quotes leaves a field as open or closed as it was, and an odd run that follows an
// ordinary character leaves it closed. So most text need not be read from its start.
bool surely_ends_outside_quotes(std::string_view text, char delimiter) {
  while (const void* const last = memrchr(text.data(), '"', text.size())) {
    const std::size_t end = static_cast<const char*>(last) - text.data() + 1;
    const std::size_t begin = text.find_last_not_of('"', end - 1) + 1;
    text = text.substr(0, begin);
    if ((end - begin) % 2 == 0) continue;
    return !text.empty() && text.back() != delimiter && text.back() != kByteOrderMark.back() &&
           std::string_view(" \t\r\n").find(text.back()) == kNone;
  }
  return true;
}

}  // namespace

void Tokenizer::start(const PaddedText& text, char delimiter) {
  text_ = text.view().data();
  size_ = text.size();
  position_ = unescaped_bytes_ = 0;
  delimiter_ = delimiter;
  ran_out_ = false;
  judged_row_ = -1;
  is_ascii_ = is_ascii_without_nul(text.view());
  const std::int64_t blocks = size_ / kBlock + 1;
  stops_.resize((blocks + 1) * kBlock / 8);
  mark_stops(text_, blocks, delimiter, stops_.data());
}

std::string_view Tokenizer::line_at(std::int64_t position) const {
  std::int64_t end = next_stop(position);
  while (text_[end] != '\n' && text_[end] != '\r') end = next_stop(end + 1);
  return {text_ + position, text_ + end};
}

std::int64_t Tokenizer::read_other_field(std::int64_t at, std::size_t& count) {
  // Files that were joined end to end have a mark at each joint.
  while (count == 0 && std::string_view(text_ + at, text_ + size_).starts_with(kByteOrderMark))
    at += std::ssize(kByteOrderMark);
  while (is_blank(text_[at])) ++at;
  if (text_[at] == '"') {
    if (const std::int64_t stop = read_quoted(at, count); stop > at) return stop;
    has_stray_quote_ = true;
  }
  const std::int64_t stop = next_stop(at);
  std::int64_t end = stop;
  while (end > at && is_blank(text_[end - 1])) --end;
  if (end > at || delimiter_ != ' ' || count == 0) fields_[count++] = {text_ + at, text_ + end};
  return stop;
}

std::int64_t Tokenizer::read_quoted(std::int64_t opening, std::size_t& count) {
  const std::string_view text(text_, size_);
  bool has_escapes = false;
  std::size_t closing = text.find('"', opening + 1);
  for (; closing != kNone && text_[closing + 1] == '"'; closing = text.find('"', closing + 2))
    has_escapes = true;
  const std::string_view inner = text.substr(opening + 1, closing - opening - 1);
  if (count > 0 && row_is_marked() && inner.find_first_of("\r\n") != kNone) return opening;
  if (closing == kNone) {
    ran_out_ = true;
    return opening;
  }
  auto stop = static_cast<std::int64_t>(closing) + 1;
  while (delimiter_ != ' ' && is_blank(text_[stop])) ++stop;
  if (next_stop(stop) != stop) return opening;
  fields_[count++] = has_escapes ? unescaped(inner) : inner;
  return stop;
}

// Once a row, since it may begin with any number of blanks.
bool Tokenizer::row_is_marked() {
  if (judged_row_ != position_) is_marked_ = is_marked({text_ + position_, text_ + size_});
  judged_row_ = position_;
  return is_marked_;
}

std::string_view Tokenizer::unescaped(std::string_view quoted) {
  // With room for all the text, earlier fields never move.
  if (unescaped_.size() < size_) unescaped_.resize(size_);
  char* const begin = unescaped_.data() + unescaped_bytes_;
  char* end = begin;
  for (std::size_t i = 0; i < quoted.size(); i += quoted[i] == '"' ? 2 : 1) *end++ = quoted[i];
  unescaped_bytes_ += end - begin;
  return {begin, end};
}

bool is_delimiter(char c) {
  return static_cast<std::int8_t>(c) > 0 && c != '"' && c != '\n' && c != '\r';
}

bool is_blank_row(std::span<const std::string_view> fields) {
  // Old Windows programs end a file with Ctrl-Z.
  return std::ranges::all_of(fields, [](auto field) { return field.empty() || field == "\x1A"; });
}

bool is_marked(std::string_view line) {
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  while (line.starts_with(' ') || line.starts_with('\t')) line.remove_prefix(1);
  return line.starts_with('#') || line.starts_with('%');
}

std::int64_t count_lines(std::string_view text) {
  if (text.empty()) return 0;
  // Counters of one byte fill the vectors.
  constexpr std::size_t kRun = 240;
  std::int64_t total = as_bit(text.back() == '\n' || text.back() == '\r');
  const char* const c = text.data();
  for (std::size_t begin = 0; begin < text.size() - 1; begin += kRun) {
    const std::size_t end = std::min(begin + kRun, text.size() - 1);
    std::uint8_t count = 0;
    for (std::size_t i = begin; i < end; ++i)
      count += as_bit(c[i] == '\n') | (as_bit(c[i] == '\r') & as_bit(c[i + 1] != '\n'));
    total += count;
  }
  return total;
}

std::int64_t whole_rows(const PaddedText& text, char delimiter) {
  std::string_view lines = text.view();
  // A line feed may follow.
  if (lines.ends_with('\r')) lines.remove_suffix(1);
  lines = lines.substr(0, lines.find_last_of("\r\n") + 1);
  if (lines.empty() || surely_ends_outside_quotes(lines, delimiter)) return std::ssize(lines);
  PaddedText copy;
  copy.assign(lines);
  Tokenizer rows;
  rows.start(copy, delimiter);
  std::int64_t length = 0;
  while (!rows.at_end()) {
    rows.next_row();
    if (rows.ran_out()) break;
    length = std::min(rows.position(), copy.size());
  }
  return length;
}

}  // namespace nearhop
