// Internal: files that are read and written by position, and buffered cursors over them.
//
// Nothing is written through a mapping, where a full disk would be a signal and not an error.
#pragma once

#include <nearhop/engine/allocator.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace nearhop {

/// Threads may share one. Reading throws FileError, and writing Error, with the name and the cause.
class File {
 public:
  /// A regular file, for reading.
  static File open(const std::filesystem::path& path);
  /// A new, empty file. Messages call it `name`, since `path` is usually a temporary one.
  static File create(const std::filesystem::path& path, std::string name);
  /// The same, for one that is written in order and then synced. The disk starts on each finished
  /// megabyte at once, so little is left for the sync to wait for.
  static File create_lasting(const std::filesystem::path& path, std::string name);
  /// A file with no name, so that nothing is left of it however the process ends.
  static File scratch(const std::filesystem::path& folder);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)),
        is_lasting_(other.is_lasting_),
        name_(std::move(other.name_)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(is_lasting_, other.is_lasting_);
    std::swap(name_, other.name_);
    return *this;
  }
  ~File();

  const std::string& name() const { return name_; }
  std::int64_t size() const;
  /// What is added reads as zeros.
  void resize(std::int64_t bytes) const;
  /// Returns when what was written is on the disk.
  void sync() const;

  /// All of `bytes`, or throws.
  void read(std::int64_t offset, void* data, std::int64_t bytes) const;
  void write(std::int64_t offset, const void* data, std::int64_t bytes) const;
  /// Writes the whole of `source` at `offset`.
  void copy_from(const File& source, std::int64_t offset) const;

  /// A read-only mapping of just these bytes, which must exist. Null if there are none.
  std::shared_ptr<const void> map(std::int64_t offset, std::int64_t bytes) const;

 private:
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_;
  bool is_lasting_ = false;
  std::string name_;
};

inline constexpr std::int64_t kFileBufferBytes = 256 << 10;

/// Writes from an offset onwards. What has not been flushed when it is destroyed is lost.
class FileWriter {
 public:
  explicit FileWriter(const File& file, std::int64_t offset = 0,
                      std::int64_t buffer_bytes = kFileBufferBytes)
      : file_(&file), offset_(offset), buffer_(buffer_bytes) {}

  void write(const void* data, std::int64_t bytes) {
    if (bytes > buffer_.size() - used_) [[unlikely]] {
      return write_past_buffer(data, bytes);
    }
    std::memcpy(buffer_.data() + used_, data, bytes);
    used_ += bytes;
  }
  template <class T>
  void put(const T& value) {
    write(&value, sizeof value);
  }
  void flush();

  /// Where the next byte will go.
  std::int64_t offset() const { return offset_ + used_; }

 private:
  void write_past_buffer(const void* data, std::int64_t bytes);

  const File* file_;
  std::int64_t offset_;
  Buffer<std::byte> buffer_;
  std::int64_t used_ = 0;
};

/// Reads the bytes from `begin` up to `end` in order, and throws if asked for more.
class FileReader {
 public:
  FileReader(const File& file, std::int64_t begin, std::int64_t end,
             std::int64_t buffer_bytes = kFileBufferBytes);

  void read(void* data, std::int64_t bytes) {
    if (bytes > filled_ - used_) [[unlikely]] {
      return read_past_buffer(data, bytes);
    }
    std::memcpy(data, buffer_.data() + used_, bytes);
    used_ += bytes;
  }
  template <class T>
  T get() {
    T value;
    read(&value, sizeof value);
    return value;
  }

  bool at_end() const { return used_ == filled_ && offset_ == end_; }

 private:
  void read_past_buffer(void* data, std::int64_t bytes);

  const File* file_;
  std::int64_t offset_;
  std::int64_t end_;
  Buffer<std::byte> buffer_;
  std::int64_t filled_ = 0;
  std::int64_t used_ = 0;
};

}  // namespace nearhop
