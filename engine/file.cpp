#include <fcntl.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/engine/interrupt.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace nearhop {
namespace {

template <class Exception>
[[noreturn]] void refuse(const std::string& name, std::string_view doing) {
  fail<Exception>(name, "cannot {}: {}", doing, std::generic_category().message(errno));
}

struct stat status_of(int descriptor, const std::string& name) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) refuse<FileError>(name, "read");
  return status;
}

}  // namespace

File File::open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path.string());
  if (file.descriptor_ < 0) refuse<FileError>(file.name_, "open");
  require<FileError>(S_ISREG(status_of(file.descriptor_, file.name_).st_mode), file.name_,
                     "cannot open: it is not a regular file");
  return file;
}

File File::create(const std::filesystem::path& path, std::string name) {
  File file(::open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), std::move(name));
  if (file.descriptor_ < 0) refuse<Error>(file.name_, "write");
  return file;
}

File File::create_lasting(const std::filesystem::path& path, std::string name) {
  File file = create(path, std::move(name));
  file.is_lasting_ = true;
  return file;
}

File File::scratch(const std::filesystem::path& folder) {
  std::string path = folder / ".nearhop-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) refuse<FileError>(folder.string(), "create a temporary file");
  unlink(path.c_str());
  return {descriptor, "a temporary file in " + folder.string()};
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::int64_t File::size() const { return status_of(descriptor_, name_).st_size; }

void File::resize(std::int64_t bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) refuse<Error>(name_, "write");
}

void File::sync() const {
  if (fsync(descriptor_) != 0) refuse<Error>(name_, "write");
}

void File::read(std::int64_t offset, void* data, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const std::int64_t count =
        pread(descriptor_, static_cast<char*>(data) + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse<FileError>(name_, "read");
    require<FileError>(count > 0, name_, "expected at least {} bytes, but it ends sooner",
                       offset + bytes);
    done += count;
  }
}

void File::write(std::int64_t offset, const void* data, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const std::int64_t count =
        pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse<Error>(name_, "write");
    done += count;
  }
  constexpr std::int64_t kPiece = 1 << 20;
  const std::int64_t first = offset / kPiece * kPiece;
  const std::int64_t finished = (offset + bytes) / kPiece * kPiece - first;
  // Only a hint: the sync that follows reports what goes wrong.
  if (is_lasting_ && finished > 0) {
    sync_file_range(descriptor_, first, finished, SYNC_FILE_RANGE_WRITE);
  }
}

void File::copy_from(const File& source, std::int64_t offset) const {
  const Buffer<std::byte> buffer(kFileBufferBytes);
  for (std::int64_t done = 0, total = source.size(); done < total; done += buffer.size()) {
    check_interrupt();
    const std::int64_t bytes = std::min(buffer.size(), total - done);
    source.read(done, buffer.data(), bytes);
    write(offset + done, buffer.data(), bytes);
  }
}

std::shared_ptr<const void> File::map(std::int64_t offset, std::int64_t bytes) const {
  if (bytes == 0) return nullptr;
  const std::int64_t skipped = offset % sysconf(_SC_PAGESIZE);
  const std::int64_t length = skipped + bytes;
  void* const pages = mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor_, offset - skipped);
  if (pages == MAP_FAILED) refuse<Error>(name_, "map");
  return {static_cast<const std::byte*>(pages) + skipped,
          [=](const void* /*first*/) { munmap(pages, length); }};
}

void FileWriter::flush() {
  file_->write(offset_, buffer_.data(), used_);
  offset_ += std::exchange(used_, 0);
}

void FileWriter::write_past_buffer(const void* data, std::int64_t bytes) {
  check_interrupt();
  flush();
  if (bytes <= buffer_.size()) return write(data, bytes);
  file_->write(offset_, data, bytes);
  offset_ += bytes;
}

FileReader::FileReader(const File& file, std::int64_t begin, std::int64_t end,
                       std::int64_t buffer_bytes)
    : file_(&file),
      offset_(begin),
      end_(end),
      buffer_(std::clamp<std::int64_t>(end - begin, 1, buffer_bytes)) {}

void FileReader::read_past_buffer(void* data, std::int64_t bytes) {
  check_interrupt();
  for (std::int64_t done = 0; done < bytes;) {
    if (used_ == filled_) {
      require<FileError>(offset_ < end_, file_->name(), "a record runs past byte {}", end_);
      used_ = 0;
      filled_ = std::min(buffer_.size(), end_ - offset_);
      file_->read(offset_, buffer_.data(), filled_);
      offset_ += filled_;
    }
    const std::int64_t count = std::min(bytes - done, filled_ - used_);
    read(static_cast<std::byte*>(data) + done, count);
    done += count;
  }
}

}  // namespace nearhop
