// The memory of this process as the kernel counts it, mapped pages included.
#pragma once

#include <cstdint>

namespace nearhop {

std::int64_t resident_bytes();
/// The most since the program began.
std::int64_t peak_resident_bytes();

/// Hands back what the engine's pool and the C library keep of freed memory, and then measures.
std::int64_t trimmed_resident_bytes();

}  // namespace nearhop
