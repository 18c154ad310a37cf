#include "feature.h"

namespace sweep {
namespace {

Feature aggregating(nh::Reduce reduce) {
  return [reduce](const Case& c) {
    const nh::Shape shape{c.num_nodes(), c.width};
    return on_graph(c, {c.values(0, shape)}, shape,
                    [reduce](const nh::Graph& g, const Tensors& in) {
                      return nh::spmm(g, in[0], {.reduce = reduce});
                    });
  };
}

const Enrol kAggregation{{"spmm sum", aggregating(nh::Reduce::kSum)}};

}  // namespace
}  // namespace sweep
