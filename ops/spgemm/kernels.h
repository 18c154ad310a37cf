#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/spgemm/pruning.h>
#include <nearhop/ops/spgemm/spgemm.h>

#include <string_view>

namespace nearhop {

/// Weights are of type `dtype` and in CSR order, or null for all ones.
struct SpgemmOperands {
  DType dtype;
  const Structure* a;
  const void* a_weight;
  const Structure* b;
  const void* b_weight;
};

struct SpgemmArgs {
  std::string_view where;  // the operation that a refusal names
  SpgemmOperands operands;
  bool keeps_weights;
  const Structure* mask;  // null for none
  bool complement_mask;
  Pruning pruning;
  std::optional<std::int64_t> memory_limit;
  std::optional<RowAccumulator> accumulator;
};

struct SpgemmValuesArgs {
  SpgemmOperands operands;
  const Structure* pattern;
  void* out;  // a value for each edge of the pattern, in CSR order
};

namespace cpu {
Graph spgemm(const Context& context, const SpgemmArgs& args);
void spgemm_values(const Context& context, const SpgemmValuesArgs& args);
}  // namespace cpu

}  // namespace nearhop
