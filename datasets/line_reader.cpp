#include <nearhop/datasets/line_reader.h>
#include <nearhop/engine/interrupt.h>

namespace nearhop {
namespace {

constexpr std::int64_t kChunkBytes = 1 << 16;

}  // namespace

LineReader::LineReader(const std::filesystem::path& path, std::int64_t max_line_bytes)
    : name_(path.string()),
      read_some_(text_of(std::make_shared<StoredFile>(path))),
      max_line_bytes_(max_line_bytes) {}

LineReader::LineReader(std::string name, ReadSome read_some)
    : name_(std::move(name)), read_some_(std::move(read_some)) {}

bool LineReader::read_more() {
  check_interrupt();
  text_.erase(text_.begin(), text_.begin() + std::exchange(position_, 0));
  const std::size_t kept = text_.size();
  if (std::cmp_greater(kept, max_line_bytes_)) fail("it is longer than {} bytes", max_line_bytes_);
  text_.resize(kept + kChunkBytes);
  text_.resize(kept + read_some_(text_.data() + kept, kChunkBytes));
  return text_.size() > kept;
}

bool LineReader::next() {
  while (position_ < text_.size() || read_more()) {
    if (std::exchange(follows_return_, false) && text_[position_] == '\n') {
      ++position_;
      continue;
    }
    ++number_;
    std::size_t length = 0;
    char end = '\n';
    for (; position_ + length < text_.size() || read_more(); ++length) {
      end = text_[position_ + length];
      if (end == '\n' || end == '\r') break;
      if (end == '\0') fail("{}", kNotText);
    }
    line_ = {text_.data() + position_, length};
    position_ = std::min(position_ + length + 1, text_.size());
    follows_return_ = end == '\r';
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
  const auto* const found = std::ranges::find_if(
      separators, [&](char c) { return line_.find(c) != std::string_view::npos; });
  padded_line_.assign(line_);
  tokenizer_.start(padded_line_, found != separators.end() ? *found : ' ');
  return tokenizer_.next_row();
}

}  // namespace nearhop
