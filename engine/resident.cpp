#include <malloc.h>
#include <nearhop/engine/allocator.h>
#include <nearhop/engine/error.h>
#include <nearhop/engine/resident.h>
#include <unistd.h>

#include <fstream>

namespace nearhop {

std::int64_t resident_bytes() {
  std::int64_t mapped_pages = 0;
  std::int64_t resident_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages)) {
    throw Error("/proc/self/statm: cannot read how much memory is in use");
  }
  return resident_pages * sysconf(_SC_PAGESIZE);
}

// getrusage() would count the parent's memory too, as it was at the fork.
std::int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes << 10U;
  }
  throw Error("/proc/self/status: cannot read how much memory has been in use");
}

std::int64_t trimmed_resident_bytes() {
  release_cached_memory();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  return resident_bytes();
}

}  // namespace nearhop
