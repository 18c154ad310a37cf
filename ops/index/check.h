// Internal: the checks of an index and of offsets, which on the CPU take one vectorised pass.
#pragma once

#include <nearhop/engine/tensor.h>

#include <string_view>

namespace nearhop {

/// As int64, if it is a vector of numbers below `limit`. `noun` is what they number.
Tensor index_below(std::string_view where, std::string_view name, const Tensor& index,
                   std::int64_t limit, std::string_view noun);

/// As checked_offsets(), but it may be the same memory.
Tensor offsets_of_rows(std::string_view where, const Tensor& offsets, std::int64_t rows);

}  // namespace nearhop
