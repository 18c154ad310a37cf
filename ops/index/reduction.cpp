// An extreme records no winners. Its gradient finds them again from the rows and the result.
#include <nearhop/engine/op.h>
#include <nearhop/ops/index/check.h>
#include <nearhop/ops/index/direct.h>
#include <nearhop/ops/index/kernels.h>
#include <nearhop/ops/index/loops.h>
#include <nearhop/ops/index/reduction.h>

namespace nearhop {
namespace {

struct Grouping {
  cpu::GroupsArgs args(const Tensor& where) const {
    return {reduce, count, size, where.data<std::int64_t>()};
  }
  bool is_extreme() const { return reduce == Reduce::kMax || reduce == Reduce::kMin; }

  Reduce reduce;
  std::int64_t count;
  std::int64_t size;
  bool by_offsets;
};

class GroupReductionGrad final : public Op {
 public:
  enum : std::uint8_t { kGrad, kWhere, kX, kOut };

  explicit GroupReductionGrad(const Grouping& grouping) : grouping_(grouping) {}

  std::string_view name() const override { return "reduce_groups_grad"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{in[kGrad].shape().with(0, grouping_.count), in[kGrad].dtype()}};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    if (out[0].numel() == 0) return;
    const cpu::GroupsArgs groups = grouping_.args(in[kWhere]);
    const Rows grad = rows_of(in[kGrad]);
    const MutableRows result = mutable_rows_of(out[0]);
    if (groups.reduce == Reduce::kSum) return spread(context, groups, grad, result);

    const Buffer<float> memory = context.scratch<float>(in[kGrad].numel());
    const MutableRows shares{{memory.data(), grad.cols}, grad.cols, grad.dtype};
    if (groups.reduce == Reduce::kMean) {
      cpu::divide_by_sizes(groups, grouping_.by_offsets, grad, shares);
      return spread(context, groups, shares, result);
    }
    cpu::parallel_combine(context, {grad.dtype, Combine::kCopy, groups.size, shares, grad});
    const auto route = grouping_.by_offsets ? cpu::route_by_offsets : cpu::route_by_index;
    route(groups, rows_of(in[kX]), rows_of(in[kOut]), shares, result);
  }

 private:
  void spread(const Context& context, const cpu::GroupsArgs& groups, const Rows& values,
              const MutableRows& out) const {
    if (grouping_.by_offsets) return cpu::spread_by_offsets(groups, values, out);
    cpu::gather(context, {groups.count, groups.size, values.listed(groups.where), out});
  }

  Grouping grouping_;
};

class GroupReduction final : public Op {
 public:
  enum : std::uint8_t { kX, kWhere };

  explicit GroupReduction(const Grouping& grouping) : grouping_(grouping) {}

  std::string_view name() const override {
    return grouping_.by_offsets ? "segment_reduce" : "scatter";
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{in[kX].shape().with(0, grouping_.size), in[kX].dtype()}};
  }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    if (out[0].numel() == 0) return;
    const auto reduce = grouping_.by_offsets ? cpu::reduce_by_offsets : cpu::reduce_by_index;
    reduce(grouping_.args(in[kWhere]), rows_of(in[kX]), mutable_rows_of(out[0]));
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    if (grouping_.is_extreme()) return {.inputs = {kX, kWhere}, .outputs = {0}};
    return {.inputs = {kWhere}};
  }

  void backward(Backward& pass) const override {
    // Again, since borrowed memory may have been edited unnoticed.
    const Tensor& saved = pass.input(kWhere);
    const Tensor where = grouping_.by_offsets
                             ? offsets_of_rows(name(), saved, grouping_.count)
                             : index_below(name(), "index", saved, grouping_.size, "group");
    pass.add_grad(kX, call(GroupReductionGrad(grouping_), pass.take_grad(), where, pass.input(kX),
                           pass.take_output()));
  }

 private:
  Grouping grouping_;
};

Tensor reduce_directly(const Grouping& grouping, const Tensor& x, const Tensor& where) {
  return call(GroupReduction(grouping), x.cols() < cpu::kNarrowCols ? x.contiguous() : x, where);
}

}  // namespace

bool reduces_directly(const Tensor& x) {
  return x.dtype() == DType::kFloat32 && x.device().is_cpu() && x.rows() <= kMaxNodes;
}

Tensor scatter_directly(const Tensor& x, const Tensor& index, std::int64_t size, Reduce reduce) {
  return reduce_directly({reduce, x.rows(), size, false}, x, index);
}

Tensor reduce_segments_directly(const Tensor& x, const Tensor& offsets, Reduce reduce) {
  return reduce_directly({reduce, x.rows(), offsets.numel() - 1, true}, x, offsets);
}

}  // namespace nearhop
