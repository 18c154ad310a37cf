#include <nearhop/datasets/zip_archive.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <zip.h>

#include <deque>
#include <exception>

namespace nearhop {
namespace {

zip_int64_t report_failure(void* data, zip_uint64_t length) {
  zip_error_t error;
  zip_error_init_with_code(&error, ZIP_ER_INTERNAL);
  return zip_error_to_data(&error, data, length);
}

// libzip pulls an entry's bytes through this, when the archive is closed.
class EntrySource {
 public:
  EntrySource(const ZipEntry& entry, std::exception_ptr& failure)
      : entry_(&entry), failure_(&failure), at_hand_(entry.head), left_(size()) {}

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& source = *static_cast<EntrySource*>(self);
    switch (command) {
      case ZIP_SOURCE_READ:
        return source.read(static_cast<char*>(data), length);
      case ZIP_SOURCE_STAT:
        return source.describe(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_ERROR:
        return report_failure(data, length);
      case ZIP_SOURCE_SUPPORTS:
        return zip_source_make_command_bitmap(ZIP_SOURCE_OPEN, ZIP_SOURCE_READ, ZIP_SOURCE_CLOSE,
                                              ZIP_SOURCE_STAT, ZIP_SOURCE_ERROR, ZIP_SOURCE_FREE,
                                              -1);
      default:
        return 0;
    }
  }

 private:
  std::int64_t size() const { return std::ssize(entry_->head) + entry_->body_bytes; }

  // No exception may pass through C.
  zip_int64_t read(char* data, std::size_t length) {
    try {
      if (at_hand_.empty() && left_ > 0) at_hand_ = entry_->next();
    } catch (...) {
      *failure_ = std::current_exception();
      return -1;
    }
    const auto count = static_cast<std::int64_t>(at_hand_.copy(data, length));
    at_hand_.remove_prefix(count);
    left_ -= count;
    return count;
  }

  zip_int64_t describe(zip_stat_t& stat) const {
    zip_stat_init(&stat);
    stat.size = stat.comp_size = size();
    stat.comp_method = ZIP_CM_STORE;
    stat.valid = ZIP_STAT_SIZE | ZIP_STAT_COMP_SIZE | ZIP_STAT_COMP_METHOD;
    return sizeof stat;
  }

  const ZipEntry* entry_;
  std::exception_ptr* failure_;
  std::string_view at_hand_;
  std::int64_t left_;
};

// And it pushes the archive's bytes through this. With a file of its own, the disk would stand idle
// until the sync.
class ArchiveSink {
 public:
  ArchiveSink(const File& file, std::exception_ptr& failure)
      : file_(&file), failure_(&failure), writer_(file) {}

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& sink = *static_cast<ArchiveSink*>(self);
    try {
      return sink.obey(command, data, length);
    } catch (...) {
      *sink.failure_ = std::current_exception();
      return -1;
    }
  }

 private:
  zip_int64_t obey(zip_source_cmd_t command, void* data, zip_uint64_t length) {
    switch (command) {
      case ZIP_SOURCE_WRITE:
        writer_.write(data, static_cast<std::int64_t>(length));
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_TELL_WRITE:
        return writer_.offset();
      case ZIP_SOURCE_SEEK_WRITE: {
        writer_.flush();
        const zip_int64_t offset =
            zip_source_seek_compute_offset(writer_.offset(), file_->size(), data, length, nullptr);
        if (offset < 0) return -1;
        writer_ = FileWriter(*file_, offset);
        return 0;
      }
      case ZIP_SOURCE_COMMIT_WRITE:
        writer_.flush();
        return 0;
      case ZIP_SOURCE_REMOVE:  // which libzip asks for if there are no entries
        return -1;
      case ZIP_SOURCE_ERROR:
        return report_failure(data, length);
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      default:
        return 0;
    }
  }

  const File* file_;
  std::exception_ptr* failure_;
  FileWriter writer_;
};

}  // namespace

void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries) {
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    std::exception_ptr failure;
    std::deque<EntrySource> sources;
    const File file = File::create_lasting(temporary, path.string());
    ArchiveSink sink(file, failure);
    zip_source_t* const target = zip_source_function_create(ArchiveSink::serve, &sink, nullptr);
    ZipArchive archive(zip_open_from_source(target, ZIP_TRUNCATE, nullptr), zip_discard);
    if (archive == nullptr) {
      zip_source_free(target);
      throw std::bad_alloc();
    }
    const auto check = [&](bool succeeded) {
      if (failure) std::rethrow_exception(failure);
      if (!succeeded) fail<Error>(path.string(), "cannot write: {}", zip_strerror(archive.get()));
    };
    for (const ZipEntry& entry : entries) {
      zip_source_t* const source = zip_source_function(archive.get(), EntrySource::serve,
                                                       &sources.emplace_back(entry, failure));
      check(source != nullptr);
      const std::int64_t index = zip_file_add(archive.get(), entry.name.c_str(), source, 0);
      if (index < 0) zip_source_free(source);
      constexpr zip_uint16_t kFirstOfJanuary1980 = 0x21;
      check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), index, 0, kFirstOfJanuary1980, 0) == 0);
    }
    check(zip_close(archive.get()) == 0);
    std::ignore = archive.release();  // zip_close has freed it
  });
}

}  // namespace nearhop
