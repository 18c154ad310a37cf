#include <nearhop/engine/check.h>
#include <nearhop/models/norms.h>
#include <nearhop/ops/share/share.h>

namespace nearhop {

NormLayer::NormLayer(const std::string& prefix, std::int64_t channels, double eps, bool affine)
    : eps_(eps) {
  require(channels > 0, "norm", "in_channels must be positive, found {}", channels);
  if (!affine) return;
  weight_ = add_parameter(prefix + "weight", Tensor::full({{channels}}, 1));
  bias_ = add_parameter(prefix + "bias", Tensor::zeros({{channels}}));
}

BatchNorm::BatchNorm(const BatchNormOptions& options)
    : NormLayer("module.", options.in_channels, options.eps, options.affine),
      allow_single_element_(options.allow_single_element) {
  require(options.track_running_stats || !options.allow_single_element, "BatchNorm",
          "allow_single_element needs track_running_stats");
  if (!options.track_running_stats) return;
  running_ = {add_buffer("module.running_mean", Tensor::zeros({{options.in_channels}})),
              add_buffer("module.running_var", Tensor::full({{options.in_channels}}, 1)),
              add_buffer("module.num_batches_tracked", Tensor::zeros({{}, DType::kInt64})),
              options.momentum};
}

Tensor BatchNorm::normalize(Tensor x, NormOptions options) const {
  if (running_.mean.defined() &&
      (!is_training() || (allow_single_element_ && rows_in_whole(x.rows()) < 2))) {
    return batch_norm_eval(std::move(x), std::move(options), running_);
  }
  return batch_norm(std::move(x), std::move(options), running_);
}

LayerNorm::LayerNorm(const LayerNormOptions& options)
    : NormLayer("", options.in_channels, options.eps, options.affine), mode_(options.mode) {}

Tensor LayerNorm::batched(Tensor x, const Tensor& offsets, Epilogue epilogue) const {
  if (mode_ == LayerNormMode::kNode) return (*this)(std::move(x), std::move(epilogue));
  return graph_layer_norm(x, offsets, options_for(std::move(epilogue)));
}

Tensor LayerNorm::normalize(Tensor x, NormOptions options) const {
  if (mode_ == LayerNormMode::kNode) return layer_norm(std::move(x), std::move(options));
  return graph_layer_norm(x, {}, std::move(options));
}

std::unique_ptr<NormLayer> make_norm(Norm norm, std::int64_t channels) {
  require(norm != Norm::kNone, "make_norm", "there is no layer for the norm 'none'");
  if (norm == Norm::kBatch) {
    // An epoch's last mini-batch may have one row.
    return std::make_unique<BatchNorm>(
        BatchNormOptions{.in_channels = channels, .allow_single_element = true});
  }
  return std::make_unique<LayerNorm>(
      LayerNormOptions{.in_channels = channels, .mode = LayerNormMode::kNode});
}

}  // namespace nearhop
