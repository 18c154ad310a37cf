#include <fcntl.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/file_lock.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

namespace nearhop {

std::optional<FileLock> try_to_lock(const std::filesystem::path& path,
                                    const std::filesystem::path& guarded) {
  const auto refuse = [&](std::string_view action) {
    const std::string reason = std::generic_category().message(errno);
    fail<FileError>(guarded.string(), "cannot {} here: {}", action, reason);
  };
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) refuse("write");
  FileLock lock(nullptr, [file](void* /*none*/) { close(file); });
  if (flock(file, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) refuse("lock a file");
    return {};
  }
  // A holder that has just ended may have removed the file that was opened.
  struct stat status{};
  if (fstat(file, &status) != 0 || status.st_nlink == 0) return {};
  return lock;
}

}  // namespace nearhop
