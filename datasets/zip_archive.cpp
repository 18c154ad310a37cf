#include <nearhop/datasets/zip_archive.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <unistd.h>
#include <zip.h>

#include <filesystem>
#include <system_error>

namespace nearhop {
namespace {

std::string describe_zip_error(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

}  // namespace

ZipArchive open_zip(const std::string& path, std::string_view expected) {
  if (access(path.c_str(), R_OK) != 0) {
    fail<FileError>(path, "cannot open: {}", std::generic_category().message(errno));
  }
  require<FileError>(std::filesystem::is_regular_file(path), path,
                     "expected {}, found a folder, pipe or device", expected);
  int code = 0;
  // Names have no checksum. Comparing their two copies keeps a damaged one from hiding a member.
  ZipArchive archive(zip_open(path.c_str(), ZIP_RDONLY | ZIP_CHECKCONS, &code), zip_discard);
  if (archive == nullptr) {
    fail<FileError>(path, "not {}, or a truncated or damaged one ({})", expected,
                    describe_zip_error(code));
  }
  return archive;
}

std::vector<std::string> member_names(const ZipArchive& archive) {
  std::vector<std::string> names;
  for (std::int64_t i = 0, count = zip_get_num_entries(archive.get(), 0); i < count; ++i) {
    const char* const name = zip_get_name(archive.get(), i, 0);
    names.emplace_back(name != nullptr ? name : "");
  }
  return names;
}

ZipMember::ZipMember(const ZipArchive& archive, std::int64_t index, std::string where)
    : where_(std::move(where)),
      file_(std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>(
          zip_fopen_index(archive.get(), index, 0), zip_fclose)) {
  zip_stat_t stat;
  if (file_ == nullptr || zip_stat_index(archive.get(), index, 0, &stat) != 0) {
    fail<FileError>(where_, "cannot read it ({})", zip_strerror(archive.get()));
  }
  size_ = static_cast<std::int64_t>(stat.size & (~0ULL >> 1U));
}

std::int64_t ZipMember::read_some(void* buffer, std::int64_t bytes) const {
  constexpr std::int64_t kBytesBetweenChecks = 4 << 20;
  check_interrupt();
  const std::int64_t count = zip_fread(file_.get(), buffer, std::min(bytes, kBytesBetweenChecks));
  if (count < 0) fail<FileError>(where_, "it is damaged ({})", zip_file_strerror(file_.get()));
  return count;
}

void ZipMember::read(void* buffer, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const std::int64_t count = read_some(static_cast<std::byte*>(buffer) + done, bytes - done);
    require<FileError>(count > 0, where_, "it is truncated");
    done += count;
  }
}

// libzip compares the checksum only when a read reaches the end.
void ZipMember::require_end() const {
  char extra = 0;
  require<FileError>(read_some(&extra, 1) == 0, where_, "it is longer than the archive says");
}

}  // namespace nearhop
