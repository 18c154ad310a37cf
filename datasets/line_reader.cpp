#include <nearhop/datasets/line_reader.h>
#include <nearhop/engine/interrupt.h>

namespace nearhop {

LineReader::LineReader(const std::filesystem::path& path, std::int64_t max_line_bytes)
    : LineReader(path.string(), text_of(std::make_shared<StoredFile>(path))) {
  max_line_bytes_ = max_line_bytes;
}

LineReader::LineReader(std::string name, ReadSome read_some)
    : name_(std::move(name)), read_some_(std::move(read_some)) {
  text_.resize(0);
}

void LineReader::read_ahead() {
  constexpr std::int64_t kLargestChunk = 1 << 19;
  if (is_at_end_ || waiting_.size() > 0) return;
  check_interrupt();
  waiting_.resize(chunk_bytes_);
  waiting_.resize(read_fully(read_some_, waiting_.data(), chunk_bytes_));
  is_at_end_ = waiting_.size() < chunk_bytes_;
  chunk_bytes_ = std::min(4 * chunk_bytes_, kLargestChunk);
}

bool LineReader::read_more() {
  read_ahead();
  const std::int64_t more = waiting_.size();
  if (more == 0) return false;
  const std::int64_t kept = text_.size() - position_;
  std::memmove(text_.data(), text_.data() + position_, kept);
  dropped_bytes_ += std::exchange(position_, 0);
  text_.resize(kept + more);
  waiting_.view().copy(text_.data() + kept, more);
  waiting_.resize(0);
  return true;
}

bool LineReader::next() {
  while (position_ < text_.size() || read_more()) {
    ++number_;
    std::int64_t length = 0;
    // With one byte past the end, which may be the second of CRLF.
    do {
      length += static_cast<std::int64_t>(std::strcspn(text_.data() + position_ + length, "\r\n"));
      if (length > max_line_bytes_) fail("it is longer than {} bytes", max_line_bytes_);
    } while (position_ + length + 1 >= text_.size() && read_more());
    if (text_.data()[position_ + length] == '\0') fail("{}", kNotText);
    cut_line(length);
    // Files that were joined end to end have a mark at each joint.
    while (line_.starts_with(kByteOrderMark)) line_.remove_prefix(kByteOrderMark.size());
    // A tab at either end separates an empty field.
    line_.remove_prefix(std::min(line_.find_first_not_of(' '), line_.size()));
    line_ = line_.substr(0, line_.find_last_not_of(' ') + 1);
    if (line_.find_first_not_of(" \t\x1A") != std::string_view::npos) return true;
  }
  return false;
}

std::span<const std::string_view> LineReader::split(std::string_view separators) {
  constexpr std::size_t kNowhere = std::string_view::npos;
  const auto* const found =
      std::ranges::find_if(separators, [&](char c) { return line_.find(c) != kNowhere; });
  separator_ = found != separators.end() ? *found : ' ';
  if (separator_ == ' ' || line_.find('"') != kNowhere) {
    padded_line_.assign(line_);
    tokenizer_.start(padded_line_, separator_);
    return tokenizer_.next_row();
  }
  fields_.clear();
  for (std::size_t begin = 0, end = 0; end != kNowhere; begin = end + 1) {
    end = line_.find(separator_, begin);
    fields_.push_back(trimmed(line_.substr(begin, end - begin)));
  }
  return fields_;
}

}  // namespace nearhop
