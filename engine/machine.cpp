#include <fmt/format.h>
#include <nearhop/engine/machine.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

// "max" and -1, which mean no limit, both read as nothing.
std::optional<std::int64_t> read_limit(std::istream&& file) {  // NOLINT(*-not-moved)
  std::int64_t value = 0;
  return file >> value && value > 0 ? std::optional(value) : std::nullopt;
}

template <class T>
void tighten(std::optional<T>& limit, std::optional<T> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

std::optional<double> read_cpu_quota(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

ControlGroupLimits ControlGroupLimits::read(const fs::path& root) {
  ControlGroupLimits limits;
  const auto visit = [&](const fs::path& group) {
    tighten(limits.cpus, read_cpu_quota(group));
    tighten(limits.memory_bytes, read_limit(std::ifstream(group / "memory.max")));
    tighten(limits.memory_bytes, read_limit(std::ifstream(group / "memory.limit_in_bytes")));
  };
  // Each line is "id:controllers:path"; version 2 names no controllers.
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    visit(group);
    for (const fs::path& child : fs::path(path).relative_path()) visit(group /= child);
  }
  return limits;
}

std::int64_t memory_limit() {
  static const std::int64_t limit = [] {
    const std::int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return std::min(physical, ControlGroupLimits::read().memory_bytes.value_or(physical));
  }();
  return limit;
}

std::int64_t available_memory() {
  std::ifstream info("/proc/meminfo");
  std::int64_t bytes = 0;
  std::string key;
  for (std::int64_t kib = 0; info >> key >> kib;) {
    if (key == "MemAvailable:" || key == "SwapFree:") bytes += kib * 1024;
    info.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return bytes > 0 ? std::min(bytes, memory_limit()) : memory_limit();
}

CacheSizes cache_sizes() {
  static const CacheSizes sizes = [] {
    // glibc reports 0 on most Arm processors.
    const auto reported_or = [](int name, std::int64_t typical) {
      const std::int64_t bytes = sysconf(name);
      return bytes > 0 ? bytes : typical;
    };
    // Larger figures are totals over several dies, of which a core reaches only its own quickly.
    constexpr std::int64_t kMaxShared = 32 << 20;
    return CacheSizes{reported_or(_SC_LEVEL2_CACHE_SIZE, 1 << 20),
                      std::min(reported_or(_SC_LEVEL3_CACHE_SIZE, kMaxShared), kMaxShared)};
  }();
  return sizes;
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits.at(unit));
}

}  // namespace nearhop
