// The instruction set that the CPU kernels use. The best one is chosen at run time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nearhop {

/// Those that this build has and this processor runs, best first: "AVX-512", "AVX2", "NEON"...
std::vector<std::string> simd_targets();

std::string simd_target();

/// For tests and benchmarks. Must not be called while an op is running.
void set_simd_target(std::string_view name);

}  // namespace nearhop
