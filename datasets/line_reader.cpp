#include <nearhop/datasets/line_reader.h>
#include <nearhop/engine/interrupt.h>
#include <zlib.h>

#include <memory>
#include <system_error>

namespace nearhop {
namespace {

constexpr std::int64_t kChunkBytes = 1 << 16;
constexpr std::size_t kMaxLineBytes = 1 << 28;

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// zlib passes a file that is not gzipped through as it is.
LineReader::ReadSome open_file(const std::string& path) {
  gzFile_s* const opened = gzopen(path.c_str(), "rbe");
  if (opened == nullptr) {
    fail<FileError>(path, "cannot open: {}", std::generic_category().message(errno));
  }
  return
      [path, file = std::shared_ptr<gzFile_s>(opened, gzclose)](void* buffer, std::int64_t bytes) {
        const int count = gzread(file.get(), buffer, bytes);
        int code = Z_OK;
        const std::string_view cause = gzerror(file.get(), &code);
        require<FileError>(code != Z_BUF_ERROR, path, "it is truncated");
        if (code != Z_OK) {
          fail<FileError>(path, "cannot read it ({})", trimmed(cause.substr(cause.rfind(':') + 1)));
        }
        return std::int64_t{count};
      };
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& path)
    : LineReader(path.string(), open_file(path.string())) {}

LineReader::LineReader(std::string name, ReadSome read_some)
    : name_(std::move(name)), read_some_(std::move(read_some)) {}

bool LineReader::read_more() {
  check_interrupt();
  text_.erase(text_.begin(), text_.begin() + std::exchange(position_, 0));
  const std::size_t kept = text_.size();
  if (kept > kMaxLineBytes) fail("it is longer than {} bytes", kMaxLineBytes);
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
      if (end == '\0') fail("expected UTF-8 text, found UTF-16 or binary data");
    }
    line_ = {text_.data() + position_, length};
    position_ = std::min(position_ + length + 1, text_.size());
    follows_return_ = end == '\r';
    // Files that were joined end to end have a mark at each joint.
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    while (line_.starts_with(kByteOrderMark)) line_.remove_prefix(kByteOrderMark.size());
    line_ = trimmed(line_);
    if (line_.find_first_not_of(" \t\x1A") != std::string_view::npos) return true;
  }
  return false;
}

void split_fields(std::string_view line, std::string_view separators,
                  std::vector<std::string_view>& fields) {
  constexpr std::size_t kNone = std::string_view::npos;
  const auto* const found =
      std::ranges::find_if(separators, [&](char c) { return line.find(c) != kNone; });
  const char separator = found != separators.end() ? *found : ' ';
  fields.clear();
  for (std::size_t end = 0; end != kNone; line.remove_prefix(std::min(end + 1, line.size()))) {
    line = trimmed(line);
    const std::size_t closing = line.starts_with('"') ? line.find('"', 1) : kNone;
    end = line.find(separator, closing != kNone ? closing : 0);
    const std::string_view field = trimmed(line.substr(0, end));
    const bool is_quoted = closing != kNone && field.ends_with('"');
    fields.push_back(is_quoted ? trimmed(field.substr(1, field.size() - 2)) : field);
  }
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kMaxBytes = 60;
  return fmt::format("{:?}{}", text.substr(0, kMaxBytes), text.size() > kMaxBytes ? "..." : "");
}

}  // namespace nearhop
