#pragma once

#include <cstdint>

namespace nearhop::cpu {

/// Runs independent multiply-adds on registers alone, and returns how many operations that was.
double run_multiply_adds(std::int64_t steps);

}  // namespace nearhop::cpu
