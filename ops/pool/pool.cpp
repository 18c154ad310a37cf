#include <nearhop/engine/check.h>
#include <nearhop/ops/index/segment.h>
#include <nearhop/ops/pool/pool.h>

namespace nearhop {

Tensor global_pool(const Tensor& x, const Tensor& offsets, Reduce reduce) {
  require_real("global_pool", "x", x);
  return segment_reduce(x, offsets.defined() ? offsets : Tensor::of<std::int64_t>({0, x.rows()}),
                        reduce);
}

}  // namespace nearhop
