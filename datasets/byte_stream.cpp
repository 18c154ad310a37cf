#include <fcntl.h>
#include <iconv.h>
#include <nearhop/datasets/byte_stream.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstring>
#include <system_error>

namespace nearhop {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t kBlockBytes = 1 << 16;

std::string last_error() { return std::generic_category().message(errno); }

// The first bytes of a stream, which are then read again.
std::string peek(ReadSome& stream) {
  std::string start(8, '\0');
  start.resize(read_fully(stream, start.data(), std::ssize(start)));
  stream = [rest = std::move(stream), waiting = start](char* buffer, std::int64_t bytes) mutable {
    if (waiting.empty()) return rest(buffer, bytes);
    const std::size_t count = waiting.copy(buffer, bytes);
    waiting.erase(0, count);
    return static_cast<std::int64_t>(count);
  };
  return start;
}

// zlib's own gzread would hide the stored bytes from the hash, and ignore damage after a member.
class Inflater {
 public:
  Inflater(std::string name, ReadSome stored) : name_(std::move(name)), stored_(std::move(stored)) {
    constexpr int kGzipOnly = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::int64_t read_some(char* buffer, std::int64_t bytes) {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer);
    stream_.avail_out = bytes;
    while (stream_.avail_out == bytes) {
      if (stream_.avail_in == 0) {
        stream_.next_in = reinterpret_cast<Bytef*>(block_.data());
        stream_.avail_in = stored_(block_.data(), kBlockBytes);
        if (stream_.avail_in == 0 && is_between_members_) break;
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      require<FileError>(status != Z_BUF_ERROR, name_, "it is truncated");
      require<FileError>(status == Z_OK || status == Z_STREAM_END, name_,
                         "its gzip data is damaged ({})",
                         stream_.msg != nullptr ? stream_.msg : zError(status));
      is_between_members_ = status == Z_STREAM_END;
      if (is_between_members_) inflateReset(&stream_);
    }
    return bytes - stream_.avail_out;
  }

 private:
  std::string name_;
  ReadSome stored_;
  z_stream stream_{};
  bool is_between_members_ = false;
  std::array<char, kBlockBytes> block_{};
};

class Utf16Decoder {
 public:
  Utf16Decoder(std::string name, ReadSome encoded)
      : name_(std::move(name)),
        encoded_(std::move(encoded)),
        converter_(iconv_open("UTF-8", "UTF-16")) {
    require<FileError>(reinterpret_cast<std::intptr_t>(converter_) != -1, name_,
                       "this system cannot convert UTF-16; save the file as UTF-8");
  }
  Utf16Decoder(const Utf16Decoder&) = delete;
  Utf16Decoder& operator=(const Utf16Decoder&) = delete;
  ~Utf16Decoder() { iconv_close(converter_); }

  std::int64_t read_some(char* buffer, std::int64_t bytes) {
    while (ready_.empty()) {
      if (!decode_block()) return 0;
    }
    const std::size_t count = ready_.copy(buffer, bytes);
    ready_.remove_prefix(count);
    return static_cast<std::int64_t>(count);
  }

 private:
  bool decode_block() {
    const std::int64_t count = encoded_(in_.data() + left_over_, kBlockBytes - left_over_);
    require<FileError>(count > 0 || left_over_ == 0, name_, "it is truncated");
    left_over_ += count;
    char* in = in_.data();
    char* out = out_.data();
    std::size_t room = out_.size();
    const bool is_whole = iconv(converter_, &in, &left_over_, &out, &room) == 0;
    require<FileError>(is_whole || errno == EINVAL, name_, "it begins as UTF-16, but is not");
    std::memmove(in_.data(), in, left_over_);
    ready_ = {out_.data(), out};
    return count > 0;
  }

  std::string name_;
  ReadSome encoded_;
  iconv_t converter_;
  std::array<char, kBlockBytes> in_{};
  std::size_t left_over_ = 0;
  std::array<char, 2 * kBlockBytes> out_{};
  std::string_view ready_;
};

template <class Filter>
ReadSome through(const std::string& name, ReadSome stream) {
  return std::bind_front(&Filter::read_some, std::make_shared<Filter>(name, std::move(stream)));
}

}  // namespace

std::int64_t read_fully(const ReadSome& read_some, char* buffer, std::int64_t bytes) {
  std::int64_t total = 0;
  for (std::int64_t count = 1; count > 0 && total < bytes; total += count)
    count = read_some(buffer + total, bytes - total);
  return total;
}

struct StoredFile::Hash {
  XXH3_state_t state;
};

StoredFile::StoredFile(const std::filesystem::path& path)
    : name_(path == "-" ? "standard input" : path.string()),
      hash_(std::make_unique<Hash>()),
      descriptor_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail<FileError>(name_, "cannot open: {}", last_error());
  XXH3_128bits_reset(&hash_->state);
}

StoredFile::~StoredFile() { close(descriptor_); }

std::int64_t StoredFile::read_some(char* buffer, std::int64_t bytes) {
  // A pipe may stay silent for any time.
  constexpr int kPatienceMs = 50;
  pollfd request{.fd = descriptor_, .events = POLLIN, .revents = 0};
  while (true) {
    check_interrupt();
    if (poll(&request, 1, kPatienceMs) == 0) continue;
    const std::int64_t count = read(descriptor_, buffer, bytes);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count < 0) fail<FileError>(name_, "cannot read it ({})", last_error());
    XXH3_128bits_update(&hash_->state, buffer, count);
    bytes_read_ += count;
    return count;
  }
}

InputFile StoredFile::describe() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(&hash_->state);
  return {name_, bytes_read_, fmt::format("{:016x}{:016x}", hash.high64, hash.low64)};
}

std::string first_bytes(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path == "-" || !std::filesystem::is_regular_file(path, ignored)) return "";
  std::string start(8, '\0');
  start.resize(StoredFile(path).read_some(start.data(), std::ssize(start)));
  return start;
}

ReadSome text_of(const std::shared_ptr<StoredFile>& file) {
  ReadSome stream = std::bind_front(&StoredFile::read_some, file);
  std::string start = peek(stream);
  if (start.starts_with("\x1F\x8B")) {
    stream = through<Inflater>(file->name(), std::move(stream));
    start = peek(stream);
  }
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
    return through<Utf16Decoder>(file->name(), std::move(stream));
  constexpr std::array kOthers{std::pair{"\x28\xB5\x2F\xFD"sv, "zstd data"},
                               std::pair{"\xFD\x37zXZ"sv, "xz data"},
                               std::pair{"BZh91AY"sv, "bzip2 data"},
                               std::pair{kZipMark, "a zip archive or an Excel workbook"},
                               std::pair{kParquetMark, "Parquet, which must be a plain file"}};
  for (const auto& [mark, what] : kOthers) {
    require<FileError>(!start.starts_with(mark), file->name(),
                       "expected plain or gzipped text, found {}", what);
  }
  return stream;
}

}  // namespace nearhop
