// What this process may use of its machine. Inside a container that is less than the machine has.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace nearhop {

/// The tightest limits set by the process's control groups (version 1 or 2) and their ancestors.
struct ControlGroupLimits {
  std::optional<double> cpus;
  std::optional<std::int64_t> memory_bytes;

  /// `root` is the directory that holds proc/ and sys/.
  static ControlGroupLimits read(const std::filesystem::path& root = "/");
};

/// Physical memory, or the control group's limit if that is lower.
std::int64_t memory_limit();

/// What the kernel could hand out now without killing a process.
std::int64_t available_memory();

struct CacheSizes {
  std::int64_t core;    // bytes of L2
  std::int64_t shared;  // bytes of L3
};

CacheSizes cache_sizes();

/// For example "1.5 GiB".
std::string format_bytes(double bytes);

}  // namespace nearhop
