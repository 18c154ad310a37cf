// Internal: the sources of a product's rows, and the work that each row is.
#pragma once

#include <nearhop/ops/spgemm/assembler.h>
#include <nearhop/ops/spgemm/kernels.h>

namespace nearhop::cpu {

/// The number of products in each row.
Workload whole_work(const Context& context, const SpgemmOperands& operands);

/// Makes whole rows. The sources refer to `args` and `work`, which comes from whole_work().
template <class T>
MakeRowSource<T> whole_rows(const Context& context, const SpgemmArgs& args, const Workload& work);

/// The cost of each row, where only the columns in that row of `pattern` are wanted.
Workload sampled_work(const Context& context, const SpgemmOperands& operands,
                      const Structure& pattern);

/// Makes the part of each row that is in `args.mask`. `work` comes from sampled_work().
template <class T>
MakeRowSource<T> masked_rows(const Context& context, const SpgemmArgs& args, const Workload& work);

}  // namespace nearhop::cpu
