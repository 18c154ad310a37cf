#include <nearhop/engine/autocast.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/halo/halo.h>
#include <nearhop/ops/sddmm/kernels.h>
#include <nearhop/ops/spmm/spmm.h>

#include <array>

namespace nearhop {
namespace {

// Zeros the rows of destinations that no edge enters, whatever they hold: each of the others takes
// the largest of some copies of its own row.
Tensor where_entered(const Graph& graph, const Tensor& x) {
  const Tensor& offsets = graph.structure().offsets();
  const Graph own_rows(
      std::make_shared<const Structure>(graph.num_dst(), offsets, expand_offsets(offsets)));
  return spmm(own_rows, x, {.reduce = Reduce::kMax});
}

class Sddmm final : public PortableOp {
 public:
  enum : std::uint8_t { kSrc, kDst };

  Sddmm(Graph graph, EdgeOp op, std::optional<DType> dtype)
      : graph_(std::move(graph)), op_(op), dtype_(dtype) {}

  std::string_view name() const override { return "sddmm"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require(op_ != EdgeOp::kSrc || !in[kDst].defined(), name(), "the op 'src' takes no x_dst");
    require(op_ != EdgeOp::kDst || !in[kSrc].defined(), name(), "the op 'dst' takes no x_src");
    if (op_ != EdgeOp::kDst) require_src_rows(name(), "x_src", in[kSrc], graph_);
    if (op_ != EdgeOp::kSrc) require_dst_rows(name(), "x_dst", in[kDst], graph_);
    const Tensor& x = in[op_ == EdgeOp::kDst ? kDst : kSrc];
    if (op_ != EdgeOp::kSrc) {
      require_spec(name(), "x_dst", in[kDst], {x.shape().with(0, graph_.num_dst()), x.dtype()});
    }
    const Shape shape = x.shape().with(0, graph_.num_edges());
    const int axes = op_ == EdgeOp::kDot ? std::max(shape.rank() - 1, 1) : shape.rank();
    return {{Shape(shape.extents().first(axes)), result_type(name(), x.dtype(), dtype_)}};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(sddmm, context,
                {.dtype = in[op_ == EdgeOp::kDst ? kDst : kSrc].dtype(),
                 .graph = &graph_,
                 .op = op_,
                 .x_src = rows_of(in[kSrc]),
                 .x_dst = rows_of(in[kDst]),
                 .out = mutable_rows_of(out[0])});
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved;
    if (!multiplies()) return saved;
    if (inputs_needing_grad.contains(kSrc) || op_ == EdgeOp::kDiv) saved.inputs.add(kDst);
    if (inputs_needing_grad.contains(kDst)) saved.inputs.add(kSrc);
    return saved;
  }

  void backward(Backward& pass) const override {
    const Tensor grad = pass.take_grad();
    // Each end sums the gradient over its edges, times the other end where they were multiplied.
    const auto total = [&](const Graph& graph, const Tensor& other_end, DType dtype) {
      return spmm(graph, other_end,
                  {.weight = grad,
                   .message = multiplies() ? Message::kMul : Message::kEdge,
                   .dtype = dtype});
    };
    const bool divides = op_ == EdgeOp::kDiv;
    const Tensor x_dst = divides ? widened(pass.input(kDst)) : pass.input(kDst);
    if (pass.needs_grad(kSrc)) {
      pass.add_grad(
          kSrc, total(graph_.transposed(),
                      divides ? div(Tensor::full(x_dst.spec(), 1, x_dst.device()), x_dst) : x_dst,
                      pass.input_spec(kSrc).dtype));
    }
    if (!pass.needs_grad(kDst)) return;
    const DType dtype = pass.input_spec(kDst).dtype;
    const bool negates = divides || op_ == EdgeOp::kSub;
    Tensor of_dst = total(graph_, pass.input(kSrc), negates ? accumulator_of(dtype) : dtype);
    if (divides) of_dst = where_entered(graph_, div(div(of_dst, x_dst), x_dst));
    pass.add_grad(kDst, negates ? mul(std::move(of_dst), -1).to(dtype) : of_dst);
  }

 private:
  bool multiplies() const {
    return op_ == EdgeOp::kDot || op_ == EdgeOp::kMul || op_ == EdgeOp::kDiv;
  }

  Graph graph_;
  EdgeOp op_;
  std::optional<DType> dtype_;
};

}  // namespace

EdgeOp parse_edge_op(std::string_view name) {
  static constexpr std::array<std::string_view, 7> kNames{"dot", "add", "sub", "mul",
                                                          "div", "src", "dst"};
  return parse_enum<EdgeOp>("op", kNames, name);
}

Tensor sddmm(const Graph& graph, const Tensor& x_src, const Tensor& x_dst, EdgeOp op,
             std::optional<DType> dtype) {
  return call(Sddmm(local_rows("sddmm", graph).unweighted(), op, dtype), with_ghosts(graph, x_src),
              x_dst);
}

}  // namespace nearhop
