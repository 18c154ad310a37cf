#include <nearhop/engine/machine.h>
#include <nearhop/graph/schedule.h>
#include <nearhop/ops/spmm/cpu_plan.h>

namespace nearhop::cpu {
int g_tune[16] = {128, 8, 32, 1, 0, 1, 0};
int tune(int i) { return g_tune[i]; }

SpmmPlan plan_spmm(const SpmmArgs& args) {
  return {{args.tuning.schedule.value_or(false), args.tuning.source_block.value_or(0)},
          std::min(args.tuning.feature_tile.value_or(args.width), args.width), tune(4) != 0, tune(5) != 0};
}

}  // namespace nearhop::cpu
