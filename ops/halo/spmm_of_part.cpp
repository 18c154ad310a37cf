// The distributed propagation step. On a power-law graph most rows are some other rank's ghosts, so
// they cross a slice of the columns at a time, each while the slice before it is being multiplied.
//
// A slice of the own rows is copied in front of its ghosts. That costs no more than a second pass
// over the result for the cut edges would, keeps one copy of the edges and one rounding of each
// sum, and lets the result overwrite x.
#include <nearhop/graph/normalize.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/epilogue/fused.h>
#include <nearhop/ops/halo/halo.h>
#include <nearhop/ops/halo/rows.h>
#include <nearhop/ops/spmm/into.h>

#include <optional>

namespace nearhop {
namespace {

constexpr std::string_view kOp = "spmm";

// Buffers may be this many times the size of x, or else this large.
constexpr double kBufferShare = 1.25;
constexpr double kSmallBuffers = 32 << 20;

// The same on every rank. A whole number of cache lines, unless the caller chose.
std::int64_t slice_width(const Halo& halo, const Tensor& x, const SpmmTuning& tuning) {
  if (tuning.feature_tile) return std::max<std::int64_t>(*tuning.feature_tile, 1);
  const std::int64_t line = kCacheLine / static_cast<std::int64_t>(size_of(x.dtype()));
  const std::int64_t all = std::max<std::int64_t>(ceil_div(x.cols(), line), 1);
  const Halo::Layout& layout = halo.layout();
  const double room = std::max(kBufferShare * static_cast<double>(layout.most_own * all),
                               kSmallBuffers / kCacheLine);
  const auto fit = static_cast<std::int64_t>(room / static_cast<double>(layout.most_rows + 1));
  return ceil_div(all, ceil_div(all, std::max<std::int64_t>(fit, 1))) * line;
}

// Over the graph's own weights. The transpose has no epilogue, and neither has dropout.
class SlicedSpmm final : public PortableOp {
 public:
  static constexpr int kX = FusedEpilogue::kNumInputs;

  SlicedSpmm(Graph part, const SpmmOptions& options)
      : part_(std::move(part)),
        epilogue_(kOp, options.epilogue),
        reduce_(options.reduce),
        tuning_(options.tuning),
        dtype_(options.dtype) {}

  std::string_view name() const override { return "spmm_of_part"; }
  const FusedEpilogue& epilogue() const { return epilogue_; }
  OpTraits traits() const override { return {.overwritable = epilogue_.overwritable({kX})}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const TensorSpec result{in[kX].shape(), dtype_.value_or(in[kX].dtype())};
    FusedEpilogue::check(kOp, in, result);
    return {result};
  }

  void run(const Context& /*context*/, Inputs in, Outputs out) const override {
    if (out[0].cols() == 0) return;
    if (part_.structure().is_reversed()) return push(as_matrix(in[kX]), as_matrix(out[0]));
    pull(in, as_matrix(in[kX]), as_matrix(out[0]));
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return epilogue_.saved(); }

  void backward(Backward& pass) const override {
    Tensor grad = epilogue_.backward(pass);
    if (!pass.needs_grad(kX)) return;
    const Graph summed =
        reduce_ == Reduce::kMean ? mean_normalize(part_, accumulator_of(grad.dtype())) : part_;
    pass.add_grad(kX, spmm_of_part(summed.transposed(), std::move(grad),
                                   {.tuning = tuning_, .dtype = pass.input_spec(kX).dtype}));
  }

 private:
  static Tensor columns(const Tensor& x, std::int64_t begin, std::int64_t width) {
    if (!x.defined()) return x;
    const int axis = x.rank() - 1;
    return x.narrow(axis, begin, std::min(width, x.shape()[axis] - begin));
  }

  // Fetches the ghosts of a slice, and then multiplies.
  void pull(Inputs in, const Tensor& x, const Tensor& out) const {
    const Halo& halo = halo_of(part_);
    const std::int64_t width = slice_width(halo, x, tuning_);
    const Tensor addend = as_matrix(in[FusedEpilogue::kAddend]);
    const Tensor& bias = in[FusedEpilogue::kBias];
    Tensor next;
    std::unique_ptr<Transfer> transfer;
    const auto fetch = [&](std::int64_t begin) {
      const Tensor own = columns(x, begin, width);
      next = Tensor::empty({{halo.num_local(), own.cols()}, x.dtype()}, x.device());
      transfer = start_fetching(halo, own, next);
    };
    fetch(0);
    for (std::int64_t begin = 0; begin < x.cols(); begin += width) {
      std::exchange(transfer, nullptr)->wait();
      const Tensor rows = std::exchange(next, {});
      if (x.cols() - begin > width) fetch(begin + width);
      spmm_into(part_.local(), rows,
                {.reduce = reduce_,
                 .epilogue = {.addend = columns(addend, begin, width),
                              .bias = columns(bias.defined() ? bias.detach() : bias, begin, width),
                              .activation = epilogue_.activation()},
                 .tuning = tuning_},
                columns(out, begin, width));
    }
  }

  // Multiplies a slice, and then returns the ghosts' sums to their owners.
  void push(const Tensor& x, const Tensor& out) const {
    const Halo& halo = halo_of(part_);
    const std::int64_t width = slice_width(halo, out, tuning_);
    std::optional<Returning> returning;
    for (std::int64_t begin = 0; begin < x.cols(); begin += width) {
      const Tensor own = columns(x, begin, width);
      Tensor rows = Tensor::empty({{halo.num_local(), own.cols()}, out.dtype()}, x.device());
      spmm_into(part_.local(), own, {.tuning = tuning_}, rows);
      if (returning) returning->finish(columns(out, begin - width, width));
      returning.emplace(halo, std::move(rows));
      if (x.cols() - begin <= width) returning->finish(columns(out, begin, width));
    }
  }

  Graph part_;
  FusedEpilogue epilogue_;
  Reduce reduce_;
  SpmmTuning tuning_;
  std::optional<DType> dtype_;
};

// Any other product is an ordinary one between exchanges, in slices if its weights allow that.
Tensor composed(const Graph& part, const Tensor& x, const SpmmOptions& options) {
  const auto product = [&](const Tensor& own) {
    return part.structure().is_reversed() ? sum_at_owners(part, spmm(part.local(), own, options))
                                          : spmm(part.local(), with_ghosts(part, own), options);
  };
  if (!x.defined() || x.rank() != 2 || (options.weight.defined() && options.weight.cols() != 1)) {
    return product(x);
  }
  const std::int64_t width = slice_width(halo_of(part), x, options.tuning);
  if (width >= x.cols()) return product(x);
  std::vector<Tensor> slices;
  for (std::int64_t begin = 0; begin < x.cols(); begin += width) {
    slices.push_back(product(x.narrow(1, begin, std::min(width, x.cols() - begin))));
  }
  return concat(std::move(slices));
}

}  // namespace

Tensor spmm_of_part(const Graph& part, Tensor x, SpmmOptions options) {
  if (!part.is_part()) return spmm(part, x, std::move(options));
  const bool is_reversed = part.structure().is_reversed();
  if (options.reduce != Reduce::kSum) local_rows(kOp, part);
  if (options.message != Message::kEdge) require_src_rows(kOp, "x", x, part);

  const bool needs_winners = (options.reduce == Reduce::kMax || options.reduce == Reduce::kMin) &&
                             x.requires_grad() && is_grad_enabled();
  const bool is_sliced = !options.weight.defined() && !needs_winners &&
                         (options.message == Message::kMul || options.message == Message::kSrc);
  Epilogue afterwards;
  if (!is_sliced || is_reversed) {
    std::swap(afterwards, options.epilogue);
  } else if (options.epilogue.dropout != 0) {
    // A mask goes by the position in the whole result. With the activation it is one pass, in
    // place.
    std::swap(afterwards.activation, options.epilogue.activation);
    std::swap(afterwards.dropout, options.epilogue.dropout);
  }
  if (!is_sliced) return apply_epilogue(composed(part, x, options), std::move(afterwards));

  SlicedSpmm op(options.message == Message::kSrc ? part.unweighted() : part, options);
  Tensor result = call_with_epilogue(std::move(op), std::move(options.epilogue), std::move(x),
                                     repeat_input(halo_of(part), part.device()));
  return apply_epilogue(std::move(result), std::move(afterwards));
}

}  // namespace nearhop
