// Internal: the text in a file or on standard input, whether plain, gzipped or UTF-16.
#pragma once

#include <nearhop/datasets/input.h>

#include <memory>
#include <string_view>

namespace nearhop {

/// Returns how many bytes it read, and 0 at the end.
using ReadSome = std::function<std::int64_t(char* buffer, std::int64_t bytes)>;

/// Returns `bytes`, or fewer at the end.
std::int64_t read_fully(const ReadSome& read_some, char* buffer, std::int64_t bytes);

/// Counts and hashes what it reads. Errors are FileErrors.
class StoredFile {
 public:
  /// "-" is standard input.
  explicit StoredFile(const std::filesystem::path& path);
  StoredFile(const StoredFile&) = delete;
  StoredFile& operator=(const StoredFile&) = delete;
  ~StoredFile();

  const std::string& name() const { return name_; }
  std::int64_t read_some(char* buffer, std::int64_t bytes);
  std::int64_t bytes_read() const { return bytes_read_; }
  /// Of what has been read.
  InputFile describe() const;

 private:
  struct Hash;

  std::string name_;
  std::unique_ptr<Hash> hash_;
  int descriptor_;
  std::int64_t bytes_read_ = 0;
};

/// A text may begin with PAR1 too, but not with the Thrift field that follows it.
inline constexpr std::string_view kParquetMark = "PAR1\x15";
inline constexpr std::string_view kZipMark = "PK\x03\x04";

/// Up to eight. None for anything but a regular file, which alone can be read again.
std::string first_bytes(const std::filesystem::path& path);

/// Inflates gzip, and converts UTF-16 that begins with a byte-order mark to UTF-8.
ReadSome text_of(const std::shared_ptr<StoredFile>& file);

}  // namespace nearhop
