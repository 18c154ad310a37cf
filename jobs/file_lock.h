// Internal: keeps two jobs from changing the same files at once.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

namespace nearhop {

using FileLock = std::shared_ptr<void>;

/// Locks the file `path`, which it makes if need be, until the result is destroyed or the process
/// ends, however that happens. None if another holds the lock. Only a holder may remove the file.
/// Throws FileError, in the name of `guarded`, if there can be no such lock.
std::optional<FileLock> try_to_lock(const std::filesystem::path& path,
                                    const std::filesystem::path& guarded);

}  // namespace nearhop
