#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/index/direct.h>

namespace nearhop {
namespace {

// A block of rows gets all its parts while it is in cache.
void join_columns(Inputs parts, Tensor& out) {
  const MutableRows joined = mutable_rows_of(out);
  std::vector<Rows> sources(parts.size());
  std::ranges::transform(parts, sources.begin(), rows_of);
  const std::int64_t block = grain_for(8 * joined.cols);
  parallel_for(out.rows(), 8 * block, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += block) {
      std::int64_t col = 0;
      for (const Rows& part : sources) {
        cpu::copy_rows(std::min(block, end - begin), joined.from(begin).columns(col, part.cols),
                       part.from(begin), /*bypasses_cache=*/false);
        col += part.cols;
      }
    }
  });
}

class Concat final : public PortableOp {
 public:
  Concat(int axis, int count) : axis_(axis), count_(count) {}

  std::string_view name() const override { return "concat"; }
  OpTraits traits() const override {
    return {.by_rows = axis_ == 1 ? Positions::all() : Positions{}};
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require(!in.empty(), name(), "there is nothing to join");
    require(axis_ >= 0 && axis_ < std::min(in[0].rank(), 2), name(),
            "axis must be the first or second of {}, found {}", in[0].shape(), axis_);
    std::int64_t total = 0;
    for (const Tensor& part : in) {
      const std::int64_t extent = part.shape()[axis_];
      require_spec(name(), "each part", part, {in[0].shape().with(axis_, extent), in[0].dtype()});
      total += extent;
    }
    return {{in[0].shape().with(axis_, total), in[0].dtype()}};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    if (axis_ == 1 && context.device().is_cpu() && is_floating(out[0].dtype())) {
      return join_columns(in, out[0]);
    }
    std::int64_t begin = 0;
    for (const Tensor& part : in) {
      out[0].narrow(axis_, begin, part.shape()[axis_]).copy_from(part);
      begin += part.shape()[axis_];
    }
  }

  void backward(Backward& pass) const override {
    const Tensor grad = pass.take_grad();
    std::int64_t begin = 0;
    for (int part = 0; part < count_; ++part) {
      const std::int64_t extent = pass.input_spec(part).shape[axis_];
      pass.add_grad(part, grad.narrow(axis_, begin, extent));
      begin += extent;
    }
  }

 private:
  int axis_;
  int count_;
};

}  // namespace

Tensor concat(std::vector<Tensor> parts, int axis) {
  auto op = std::make_shared<const Concat>(axis, static_cast<int>(parts.size()));
  return nearhop::apply(std::move(op), std::move(parts)).front();
}

}  // namespace nearhop
