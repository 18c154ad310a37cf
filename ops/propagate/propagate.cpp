#include <nearhop/engine/autocast.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/random.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/halo/halo.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/propagate/probe.h>
#include <nearhop/ops/propagate/propagate.h>
#include <nearhop/ops/spmm/into.h>

namespace nearhop {
namespace {

constexpr std::string_view kOp = "propagate";
constexpr int kNumOperands = std::tuple_size_v<PerArgument>;

// Each call of an op has a fixed cost, so blocks are as large as leaves the shared cache room for
// the input and the output of one op. The limit is for functions that widen narrow arguments.
std::int64_t default_block_edges(const PerArgument& operands, Device device) {
  std::int64_t bytes = 1;
  for (const Tensor& x : operands) {
    if (x.defined()) bytes += x.cols() * static_cast<std::int64_t>(size_of(x.dtype()));
  }
  // A GPU needs far more work to fill it, and each block makes the CPU wait for it a few times.
  if (!device.is_cpu()) return std::clamp<std::int64_t>((256 << 20) / bytes, 256, 1 << 20);
  return std::clamp<std::int64_t>(cache_sizes().shared / 2 / bytes, 256, 32768);
}

TensorSpec for_sums(const TensorSpec& spec) { return {spec.shape, accumulator_of(spec.dtype)}; }

void require_same_as_forward(bool holds, std::string_view symptom) {
  require(
      holds, kOp,
      "message {} than in the forward pass, so its gradient would be wrong; it must not have "
      "randomness of its own, keep results between calls, or use anything that has changed since",
      symptom);
}

// One call of propagate(). It holds none of the operands: the backward pass brings them back.
class Propagation {
 public:
  Propagation(const Graph& graph, MessageFunction message, Reduce reduce, std::int64_t block_edges)
      : graph_(graph),
        message_(std::move(message)),
        reduce_(reduce),
        cut_(EdgeBlocks::of(graph, block_edges)) {}

  const std::vector<Tensor>& captured() const { return captured_; }

  Tensor forward(const PerArgument& operands) {
    const bool is_recorded = is_grad_enabled();
    const NoGrad no_grad;
    const Captures captures;
    require_edge_wise(graph_, operands, key_.fork(graph_.num_edges()),
                      std::bind_front(&Propagation::messages, this));
    Tensor out;
    for (const EdgeBlock& block : cut_.blocks) {
      const Tensor sent = messages_of(block, BlockArguments(graph_, block, operands));
      const auto with_rows = [](const Tensor& x, std::int64_t rows) {
        return TensorSpec{x.shape().with(0, rows), x.dtype()};
      };
      if (!out.defined()) {
        const TensorSpec spec = with_rows(sent, graph_.num_dst());
        out =
            cut_.has_gaps ? Tensor::zeros(spec, sent.device()) : Tensor::empty(spec, sent.device());
        pieces_ =
            Tensor::empty(for_sums(with_rows(sent, cut_.pieces_to_hubs.num_src())), sent.device());
      }
      require_spec(kOp, "each block's messages", sent, with_rows(out, block.num_edges()));
      spmm_into(block.groups, {}, {.weight = sent, .message = Message::kEdge, .reduce = reduce_},
                block.results(out, pieces_));
    }
    captured_ = captures.tensors();
    if (is_recorded &&
        (!captured_.empty() || std::ranges::any_of(operands, &Tensor::requires_grad))) {
      fingerprints_ = Fingerprints(out);
      prints_of_rows_ = fingerprints_(out);
      if (has_hubs()) prints_of_pieces_ = fingerprints_(pieces_);
    }
    return has_hubs() ? scatter_add(std::move(out), cut_.hubs, merged(pieces_)) : out;
  }

  void backward(Backward& pass) const {
    const Tensor grad = pass.take_grad();
    const Tensor grad_of_pieces = has_hubs() ? differentiate_merge(grad) : Tensor();
    const PerArgument operands{pass.input(0), pass.input(1), pass.input(2)};
    std::vector<Tensor> unused = captured_;
    std::vector<Tensor> totals(kNumOperands + captured_.size());
    for (int i = 0; i < kNumOperands; ++i) {
      if (pass.needs_grad(i))
        totals[i] = Tensor::zeros(for_sums(operands[i].spec()), grad.device());
    }
    for (const EdgeBlock& block : cut_.blocks) {
      BlockArguments arguments(graph_, block, operands);
      for (int i = 0; i < kNumOperands; ++i) {
        if (pass.needs_grad(i)) arguments.values[i].set_requires_grad();
      }
      std::vector<Tensor> grads =
          differentiate(block, arguments, block.results(grad, grad_of_pieces), unused);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        if (!grads[i].defined()) continue;
        Tensor total = std::exchange(totals[i], {});
        totals[i] = i < kNumOperands
                        ? arguments.carry_back(static_cast<Argument>(i), grads[i], std::move(total))
                        : accumulate(std::move(total), widened(std::move(grads[i])));
      }
    }
    require_same_as_forward(unused.empty(), "uses fewer tensors now");
    for (int i = 0; i < std::ssize(totals); ++i) {
      if (totals[i].defined())
        pass.add_grad(i, std::exchange(totals[i], {}).to(pass.input_spec(i).dtype));
    }
  }

 private:
  bool has_hubs() const { return cut_.hubs.defined(); }

  Tensor messages(const PerArgument& arguments, std::int64_t count, RandomKey key) const {
    const RandomScope scope(key);
    const Autocast autocast(autocast_);
    Tensor sent = message_(arguments[kOfSrc], arguments[kOfDst], arguments[kOfEdge]);
    require_real(kOp, "the result of message", sent);
    require(sent.rank() > 0 && sent.rows() == count, kOp,
            "message must return a row for each of the {} edges that it is given, found shape {}",
            count, sent.shape());
    return sent;
  }

  Tensor messages_of(const EdgeBlock& block, const BlockArguments& arguments) const {
    return messages(arguments.values, block.num_edges(), key_.fork(block.first_edge));
  }

  Tensor merged(const Tensor& pieces) const {
    if (reduce_ == Reduce::kMean) return spmm(cut_.pieces_to_hubs, pieces);
    return spmm(cut_.pieces_to_hubs, pieces, {.message = Message::kSrc, .reduce = reduce_});
  }

  Tensor differentiate_merge(const Tensor& grad) const {
    const EnableGrad enable_grad;
    const Tensor pieces = pieces_.detach().set_requires_grad();
    const Tensor hubs = merged(pieces);
    return gradients({&hubs, 1}, {widened(gather(grad, cut_.hubs))}, {&pieces, 1}).front();
  }

  // The gradients of the arguments, and then of the captured tensors. Takes those that the function
  // uses out of `unused`.
  std::vector<Tensor> differentiate(const EdgeBlock& block, const BlockArguments& arguments,
                                    const Tensor& grad, std::vector<Tensor>& unused) const {
    const EnableGrad enable_grad;
    const Tensor reduced = [&] {
      const Captures used;
      const Tensor sent = messages_of(block, arguments);
      std::erase_if(unused, [&](const Tensor& tensor) { return used.contains(tensor); });
      // The pieces of a long row are rounded only once they have been merged.
      return reduce_groups(block.groups, block.is_piece() ? widened(sent) : sent, reduce_);
    }();
    const auto flat = [](const Tensor& x) { return x.view({x.numel()}); };
    require_same_as_forward(agree(flat(block.results(prints_of_rows_, prints_of_pieces_)),
                                  flat(fingerprints_(reduced))),
                            "gives other results now");
    std::vector<Tensor> inputs(arguments.values.begin(), arguments.values.end());
    inputs.insert(inputs.end(), captured_.begin(), captured_.end());
    require_same_as_forward(depends_only_on(reduced, inputs), "uses other tensors now");
    return gradients({&reduced, 1}, {grad}, inputs);
  }

  Graph graph_;
  MessageFunction message_;
  Reduce reduce_;
  const EdgeBlocks& cut_;  // which the graph holds
  RandomKey key_ = next_random_key();
  DType autocast_ = autocast_dtype();
  std::vector<Tensor> captured_;
  Tensor pieces_;
  Fingerprints fingerprints_;
  Tensor prints_of_rows_;
  Tensor prints_of_pieces_;
};

}  // namespace

Tensor propagate(const Graph& graph, MessageFunction message, const Tensor& x_src,
                 const PropagateOptions& options) {
  require(message != nullptr, kOp, "message is empty");
  if (graph.is_part()) {
    return propagate(local_rows(kOp, graph), std::move(message), with_ghosts(graph, x_src),
                     options);
  }
  executor::Recorder::forbid("calls propagate(), which checks its messages as it goes");
  const auto check = [&](std::string_view name, const Tensor& x, std::int64_t rows,
                         std::string_view of_what) {
    if (!x.defined()) return x;
    require_gatherable(kOp, name, x);
    require_rows(kOp, name, x, graph, rows, of_what);
    return x;
  };
  const PerArgument operands{check("x_src", x_src, graph.num_src(), "sources"),
                             check("x_dst", options.x_dst, graph.num_dst(), "destinations"),
                             check("edge", options.edge, graph.num_edges(), "edges")};
  const std::int64_t block_edges =
      options.block_edges.value_or(default_block_edges(operands, graph.device()));
  require(block_edges > 0, kOp, "block_edges must be positive, found {}", block_edges);

  const auto call = std::make_shared<Propagation>(graph.unweighted(), std::move(message),
                                                  options.reduce, block_edges);
  const Tensor out = call->forward(operands);
  std::vector<Tensor> inputs(operands.begin(), operands.end());
  inputs.insert(inputs.end(), call->captured().begin(), call->captured().end());
  return with_backward(kOp, out, inputs, [call](Backward& pass) { call->backward(pass); },
                       {.inputs = Positions::all()});
}

}  // namespace nearhop
