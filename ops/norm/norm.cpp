// Batch norm finds moments in one op, and applies them in another. Layer norm is one op.
#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/norm/kernels.h>
#include <nearhop/ops/norm/norm.h>
#include <nearhop/ops/share/share.h>

#include <cmath>

namespace nearhop {
namespace {

MomentsArgs moments_of(Per per, const Tensor& x, Tensor mean, Tensor variance) {
  return {.dtype = x.dtype(),
          .per = per,
          .rows = x.rows(),
          .cols = x.cols(),
          .x = x.matrix(),
          .mean = mean.mutable_matrix().data,
          .variance = variance.mutable_matrix().data};
}

// Outputs the mean and the variance.
class ColumnMoments final : public PortableOp {
 public:
  std::string_view name() const override { return "moments"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const TensorSpec spec{{in[0].cols()}, accumulator_of(in[0].dtype())};
    return {spec, spec};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    if (in[0].rows() == 0) return;  // an empty share, whose moments count for nothing
    NEARHOP_RUN(moments, context, moments_of(Per::kColumn, in[0], out[0], out[1]));
  }
};

// Its inputs are a batch's two moments, and then the running statistics, which are its outputs.
class TrackMoments final : public PortableOp {
 public:
  static constexpr int kFirstRunning = 2;

  TrackMoments(double momentum, std::int64_t rows) : momentum_(momentum), rows_(rows) {}

  std::string_view name() const override { return "track_moments"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    std::vector<TensorSpec> specs;
    for (const Tensor& running : in.subspan(kFirstRunning)) specs.push_back(running.spec());
    return specs;
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    Tensor mean = widened(out[0]);
    Tensor variance = widened(out[1]);
    NEARHOP_RUN(track_moments, context,
                {.dtype = in[0].dtype(),
                 .cols = in[0].numel(),
                 .momentum = momentum_,
                 .unbias = static_cast<double>(rows_) / static_cast<double>(rows_ - 1),
                 .mean = in[0].matrix().data,
                 .variance = in[1].matrix().data,
                 .running_mean = mean.mutable_matrix().data,
                 .running_variance = variance.mutable_matrix().data,
                 .num_batches = out.size() > 2 ? out[2].mutable_data<std::int64_t>() : nullptr});
    if (is_half(out[0].dtype())) out[0].copy_from(mean);
    if (is_half(out[1].dtype())) out[1].copy_from(variance);
  }

 private:
  double momentum_;
  std::int64_t rows_;
};

enum : std::uint8_t { kX, kMean, kVariance, kWeight, kBias, kGrad };

struct Method {
  Standardization of(Inputs in) const {
    return {.dtype = in[kX].dtype(),
            .per = per,
            .rows = in[kX].rows(),
            .cols = in[kX].cols(),
            .x = in[kX].matrix(),
            .mean = in[kMean].matrix().data,
            .variance = in[kVariance].matrix().data,
            .weight = in[kWeight].matrix().data,
            .bias = in[kBias].matrix().data,
            .eps = eps,
            .rectifies = rectifies};
  }

  std::string_view name;
  Per per;
  bool has_own_moments;
  double eps;
  bool rectifies = false;
  /// If the moments are those of a whole batch that x is a share of: its rows, and Share::sum.
  std::int64_t whole_rows = 0;
  std::function<void(std::span<double>)> sum{};
};

// The whole batch's mean and variance, from those of this share's rows.
std::vector<Tensor> whole_moments(const Method& method, std::vector<Tensor> own,
                                  std::int64_t rows) {
  return change_on_host("share_moments", std::move(own), 2, [=](std::span<double> values) {
    const auto mean = values.first(values.size() / 2);
    const auto variance = values.last(mean.size());
    const double part = static_cast<double>(rows) / static_cast<double>(method.whole_rows);
    for (std::size_t j = 0; j < mean.size(); ++j) {
      variance[j] = rows > 0 ? part * (variance[j] + mean[j] * mean[j]) : 0;
      mean[j] = rows > 0 ? part * mean[j] : 0;
    }
    method.sum(values);
    for (std::size_t j = 0; j < mean.size(); ++j)
      variance[j] = std::max(variance[j] - mean[j] * mean[j], 0.0);
  });
}

// Outputs the gradients of x, the weight and the bias.
class StandardizeGrad final : public PortableOp {
 public:
  explicit StandardizeGrad(Method method) : method_(std::move(method)) {}

  std::string_view name() const override { return "norm_grad"; }
  OpTraits traits() const override { return {.overwritable = {kGrad}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const TensorSpec per_column{{in[kX].cols()}, accumulator_of(in[kX].dtype())};
    return {in[kX].spec(), per_column, per_column};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(standardize_grad, context,
                {.of = method_.of(in),
                 .has_own_moments = method_.has_own_moments,
                 .grad = in[kGrad].matrix(),
                 .grad_x = out[0].mutable_matrix(),
                 .grad_weight = out[1].mutable_matrix().data,
                 .grad_bias = out[2].mutable_matrix().data});
  }

 private:
  Method method_;
};

void add_grads(Backward& pass, std::vector<Tensor> grads) {
  pass.add_grad(kX, std::move(grads[0]));
  pass.add_grad(kWeight, std::move(grads[1]));
  pass.add_grad(kBias, std::move(grads[2]));
}

// The moments arrive without a history: the gradient of x includes what passes through them.
class Standardize final : public PortableOp {
 public:
  explicit Standardize(Method method) : method_(std::move(method)) {}

  std::string_view name() const override { return method_.name; }
  OpTraits traits() const override { return {.by_rows = {kX}, .overwritable = {kX}}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kX].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(standardize, context, {.of = method_.of(in), .out = out[0].mutable_matrix()});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = Positions::all()};
  }

  void backward(Backward& pass) const override {
    std::vector<Tensor> grads =
        call_all(StandardizeGrad(method_), pass.input(kX), pass.input(kMean), pass.input(kVariance),
                 pass.input(kWeight), pass.input(kBias), pass.take_grad());
    if (method_.sum) grads[0] = add(std::move(grads[0]), through_moments(pass, grads[1], grads[2]));
    add_grads(pass, std::move(grads));
  }

 private:
  // What reaches x through a whole batch's moments is a standardisation of x too, whose weight and
  // bias follow from the gradients of this one's, summed over the shares.
  Tensor through_moments(const Backward& pass, const Tensor& grad_weight,
                         const Tensor& grad_bias) const {
    const Tensor& variance = pass.input(kVariance);
    const Tensor weight = pass.input(kWeight).defined()
                              ? pass.input(kWeight)
                              : Tensor::full(variance.spec(), 1, variance.device());
    const std::vector<Tensor> affine = change_on_host(
        "share_norm_grad", {grad_weight, grad_bias, variance, weight}, 2,
        [method = method_](std::span<double> values) {
          const std::size_t cols = values.size() / 4;
          method.sum(values.first(2 * cols));
          for (std::size_t j = 0; j < 2 * cols; ++j) {
            const double deviation = std::sqrt(values[2 * cols + j % cols] + method.eps);
            values[j] *=
                -values[3 * cols + j % cols] / deviation / static_cast<double>(method.whole_rows);
          }
        });
    return call(Standardize({method_.name, Per::kColumn, false, method_.eps}), pass.input(kX),
                pass.input(kMean), variance, affine[0], affine[1]);
  }

  Method method_;
};

// Its inputs leave out the moments, which are its second and third outputs.
class StandardizeRows final : public PortableOp {
 public:
  explicit StandardizeRows(Method method) : method_(std::move(method)) {}

  std::string_view name() const override { return method_.name; }
  OpTraits traits() const override { return {.by_rows = {kX}, .overwritable = {kX}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const TensorSpec per_row{{in[kX].rows()}, accumulator_of(in[kX].dtype())};
    return {in[kX].spec(), per_row, per_row};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const MomentsArgs all = moments_of(Per::kRow, in[kX], out[kMean], out[kVariance]);
    const StandardizeArgs whole{method_.of(in), out[kX].mutable_matrix()};
    const auto item = static_cast<std::int64_t>(size_of(all.dtype));
    const auto wide_item = static_cast<std::int64_t>(size_of(accumulator_of(all.dtype)));
    // On the CPU, each block is read again while it is in cache.
    const std::int64_t block = context.device().is_cpu() ? grain_for(all.cols + 8) : all.rows + 1;
    parallel_for(all.rows, block, [&](std::int64_t begin, std::int64_t end) {
      MomentsArgs found = all;
      StandardizeArgs part = whole;
      part.of.rows = found.rows = end - begin;
      part.of.x.data = found.x.data = all.x.row<std::byte>(begin * item);
      part.of.mean = found.mean = static_cast<std::byte*>(all.mean) + begin * wide_item;
      part.of.variance = found.variance = static_cast<std::byte*>(all.variance) + begin * wide_item;
      part.out.data = whole.out.row<std::byte>(begin * item);
      NEARHOP_RUN(moments, context, found);
      NEARHOP_RUN(standardize, context, part);
    });
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = Positions::all(), .outputs = {kMean, kVariance}};
  }

  void backward(Backward& pass) const override {
    add_grads(pass, call_all(StandardizeGrad(method_), pass.input(kX), pass.take_output(kMean),
                             pass.take_output(kVariance), pass.input(kWeight), pass.input(kBias),
                             pass.take_grad()));
  }

 private:
  Method method_;
};

void require_per_column(std::string_view op, std::string_view name, const Tensor& values,
                        const Tensor& x) {
  const DType wide = accumulator_of(x.dtype());
  const bool widens = values.defined() && is_half(values.dtype()) && wide == DType::kFloat32;
  require_spec(op, name, values, {{x.cols()}, widens ? values.dtype() : wide});
}

void check_running(std::string_view op, const Tensor& x, const RunningStatistics& running) {
  for (const auto& [name, tensor] : {std::pair("the running mean", &running.mean),
                                     std::pair("the running variance", &running.variance)}) {
    require_per_column(op, name, *tensor, x);
    require_same_device(op, name, tensor->device(), "x", x.device());
    require(tensor->is_contiguous() && !tensor->requires_grad(), op,
            "{} must be contiguous and need no gradient", name);
  }
  if (running.num_batches.defined()) {
    require_spec(op, "num_batches", running.num_batches, {{}, DType::kInt64});
  }
  require(running.momentum >= 0 && running.momentum <= 1, op,
          "momentum must be from 0 to 1, found {}", running.momentum);
}

// A ReLU by itself costs nothing in either direction. Any other epilogue is a pass of its own.
Tensor standardize(Method method, Tensor x, const Tensor& mean, const Tensor& variance,
                   NormOptions options) {
  Epilogue& epilogue = options.epilogue;
  method.rectifies = epilogue.activation == Activation::kRelu && epilogue.dropout == 0 &&
                     !epilogue.addend.defined() && !epilogue.bias.defined();
  const auto result_of = [&](auto op) {
    return std::move(
        call_all(std::move(op), std::move(x), mean, variance, options.weight, options.bias)[0]);
  };
  Tensor out =
      method.per == Per::kRow ? result_of(StandardizeRows(method)) : result_of(Standardize(method));
  if (method.rectifies) return out;
  return apply_epilogue(std::move(out), std::move(epilogue));
}

}  // namespace

void check_norm(std::string_view op, const Tensor& x, NormOptions& options) {
  require_real(op, "x", x);
  require(x.rank() == 2, op, "x must be [rows, columns], found shape {}", x.shape());
  require(options.eps >= 0 && std::isfinite(options.eps), op,
          "eps must be finite and not negative, found {}", options.eps);
  for (const auto& [name, tensor] :
       {std::pair("weight", &options.weight), std::pair("bias", &options.bias)}) {
    if (!tensor->defined()) continue;
    require_per_column(op, name, *tensor, x);
    *tensor = widened(*tensor).contiguous();
  }
}

Tensor batch_norm(Tensor x, NormOptions options, const RunningStatistics& running) {
  constexpr std::string_view kName = "batch_norm";
  check_norm(kName, x, options);
  const bool tracks = running.mean.defined() || running.variance.defined();
  if (tracks) check_running(kName, x, running);
  const std::int64_t rows = rows_in_whole(x.rows());
  require(rows > 1, kName, "training needs at least 2 rows of x, found {}", rows);
  std::vector<Tensor> moments = call_all(ColumnMoments(), x.detach());
  const auto& sum = current_share().sum;
  const Method method{kName, Per::kColumn, !sum, options.eps, false, rows, sum};
  if (sum) moments = whole_moments(method, std::move(moments), x.rows());
  Tensor out = standardize(method, std::move(x), moments[0], moments[1], std::move(options));
  if (tracks) {
    moments.insert(moments.end(), {running.mean, running.variance});
    if (running.num_batches.defined()) moments.push_back(running.num_batches);
    apply_in_place(std::make_shared<const TrackMoments>(running.momentum, rows), moments,
                   std::span(moments).subspan(TrackMoments::kFirstRunning));
  }
  return out;
}

Tensor batch_norm_eval(Tensor x, NormOptions options, const RunningStatistics& running) {
  const Method method{"batch_norm", Per::kColumn, false, options.eps};
  check_norm(method.name, x, options);
  check_running(method.name, x, running);
  return standardize(method, std::move(x), widened(running.mean), widened(running.variance),
                     std::move(options));
}

Tensor layer_norm(Tensor x, NormOptions options) {
  const Method method{"layer_norm", Per::kRow, true, options.eps};
  check_norm(method.name, x, options);
  return standardize(method, std::move(x), {}, {}, std::move(options));
}

}  // namespace nearhop
