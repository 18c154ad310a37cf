#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/formula/formula.h>
#include <nearhop/ops/rows/kernels.h>

#include <span>

namespace nearhop {

/// The values of one step: for each edge, or summed at each destination. One column gets the sum of
/// all.
struct FormulaResult {
  int step;
  bool is_per_edge;
  MutableRows out;
};

struct FormulaArgs {
  DType dtype;
  const Graph* graph;
  const Formula* formula;
  std::int64_t width;
  std::span<const Rows> operands;
  std::span<const FormulaResult> results;
};

/// One step on `count` elements, and on the rest of the last vector. `out` may be an argument.
struct StepArgs {
  DType dtype;
  Formula::Step step;
  std::int64_t count;
  const void* a;
  const void* b;
  void* out;
};

namespace cpu {
void evaluate_formula(const Context& context, const FormulaArgs& args);
/// On the calling thread.
void evaluate_step(const StepArgs& args);
}  // namespace cpu

}  // namespace nearhop
