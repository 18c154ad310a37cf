// Internal: reads and writes zip archives. Errors in reading are FileErrors.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct zip;
struct zip_file;

namespace nearhop {

using ZipArchive = std::unique_ptr<zip, void (*)(zip*)>;

/// `expected` is what errors call the file, such as "an .npz file".
ZipArchive open_zip(const std::string& path, std::string_view expected);
std::vector<std::string> member_names(const ZipArchive& archive);

/// The archive must outlive it.
class ZipMember {
 public:
  ZipMember(const ZipArchive& archive, std::int64_t index, std::string where);

  /// What the archive claims.
  std::int64_t size() const { return size_; }
  /// Returns how many bytes it read: 0 at the end, which is where the checksum is compared.
  std::int64_t read_some(void* buffer, std::int64_t bytes) const;
  /// All of `bytes`, or throws.
  void read(void* buffer, std::int64_t bytes) const;
  /// Throws unless all has been read, and matches the checksum.
  void require_end() const;

 private:
  std::string where_;
  std::shared_ptr<zip_file> file_;
  std::int64_t size_ = 0;
};

struct ZipEntry {
  std::string name;
  std::string head;
  /// What follows the head. Each call of `next` gives some more of it, which lasts until the next.
  std::int64_t body_bytes;
  std::function<std::string_view()> next;
};

/// Uncompressed, in Zip64 where that is needed, and atomically. No date is recorded.
void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries);

}  // namespace nearhop
