#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/models/model.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/matmul/matmul.h>

#include <cmath>

namespace nearhop {

Tensor Model::operator()(const Graph& graph, const Features& x, const ModelInputs& inputs) const {
  return on_scaled(graph, scaler_(x), inputs);
}

Tensor Model::on_scaled(const Graph& graph, const Features& x, const ModelInputs& inputs) const {
  return in_target_units(forward(graph, x, inputs));
}

Tensor Model::operator()(const Sample& sample, const Features& x, const ModelInputs& inputs) const {
  return in_target_units(forward_blocks(sample, scaler_(x), inputs));
}

Tensor Model::forward_blocks(const Sample& /*sample*/, const Features& /*x*/,
                             const ModelInputs& /*inputs*/) const {
  fail("model", "this model needs whole graphs, and takes no sampled blocks");
}

ParameterGroups Model::parameter_groups() const {
  ParameterGroups groups;
  for (NamedTensor& parameter : named_parameters()) {
    const bool is_conv = ("." + parameter.name).find(".convs.") != std::string::npos;
    (is_conv ? groups.convs : groups.others).push_back(std::move(parameter.tensor));
  }
  return groups;
}

void Model::set_scaler(Scaler scaler) {
  constexpr std::string_view kWhere = "set_scaler";
  const std::optional<Architecture> known = architecture();
  require(scaler.scaling == Scaling::kNone || !known || known->options.in_channels > 0, kWhere,
          "this model has no real-valued features to scale");
  if (scaler.scaling == Scaling::kColumns) {
    require_float(kWhere, "factor", scaler.factor);
    const TensorSpec spec{{known ? known->options.in_channels : scaler.factor.numel()},
                          DType::kFloat64};
    require_spec(kWhere, "factor", scaler.factor, spec);
    if (scaler.shift.defined()) require_spec(kWhere, "shift", scaler.shift, spec);
  }
  scaler_ = std::move(scaler);
}

void Model::set_task(Task task) {
  constexpr std::string_view kWhere = "set_task";
  const std::int64_t scaled = std::ssize(task.target_mean);
  require(std::ssize(task.target_std) == scaled, kWhere,
          "target_mean and target_std must have one length, found {} and {}", scaled,
          task.target_std.size());
  require(scaled == 0 || out_channels() == 0 || scaled == out_channels(), kWhere,
          "target_mean must have a value for each of the {} outputs, found {}", out_channels(),
          scaled);
  for (std::int64_t i = 0; i < scaled; ++i) {
    require(std::isfinite(task.target_mean[i]) && std::isfinite(task.target_std[i]), kWhere,
            "the mean and std of target {} must be finite, found {} and {}", i, task.target_mean[i],
            task.target_std[i]);
  }
  const std::int64_t labels = std::ssize(task.class_labels);
  require(task.outputs != OutputKind::kClasses || labels == 0 || out_channels() == 0 ||
              labels == out_channels(),
          kWhere, "class_labels must have one for each of the {} outputs, found {}", out_channels(),
          labels);
  task_ = std::move(task);
}

Tensor Model::in_target_units(Tensor out) const {
  if (is_half(autocast_dtype()) || !task_.target_std.empty()) out = widened(std::move(out));
  if (task_.target_std.empty()) return out;
  const auto like_out = [&](const std::vector<double>& values) {
    return Tensor::of(values).to(out.dtype()).to(out.device());
  };
  // mul() scales rows.
  return apply_epilogue(transpose(mul(transpose(out), like_out(task_.target_std))),
                        {.bias = like_out(task_.target_mean)});
}

}  // namespace nearhop
