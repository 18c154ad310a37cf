#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/models/embedding.h>
#include <nearhop/models/given_parameters.h>
#include <nearhop/models/sparse_grad.h>
#include <nearhop/ops/index/gather.h>

namespace nearhop {
namespace {

Tensor random_table(const EmbeddingOptions& options) {
  require(options.num_embeddings > 0 && options.embedding_dim > 0, "Embedding",
          "num_embeddings and embedding_dim must be positive, found {} and {}",
          options.num_embeddings, options.embedding_dim);
  return initial_normal_values({options.num_embeddings, options.embedding_dim});
}

}  // namespace

Embedding::Embedding(const EmbeddingOptions& options)
    : Embedding(random_table(options), options.sparse) {}

Embedding::Embedding(Tensor initial, bool sparse) {
  require_float("Embedding", "initial", initial);
  require(initial.rank() == 2, "Embedding", "initial must be a matrix, found shape {}",
          initial.shape());
  const bool can_keep = initial.is_sole_owner() && initial.is_contiguous();
  weight_ = add_parameter(
      "weight", can_keep ? std::exchange(initial, {}).detach() : initial.detach().clone());
  if (sparse) sparse_grad_ = SparseGrad::attach(weight_);
}

Tensor Embedding::operator()(const Tensor& ids) const {
  if (sparse_grad_ == nullptr) return gather(weight_, ids);
  const Tensor rows = gather(weight_.detach(), ids);
  // A copy of the ids, since the caller may change them before the optimiser's step.
  const auto keep = [sparse_grad = sparse_grad_](Backward& pass) {
    if (!pass.needs_grad(0)) return;
    sparse_grad->add({pass.input(1).to(DType::kInt64).clone(), pass.take_grad()});
  };
  return with_backward("embedding", rows, std::vector{weight_, ids}, keep, {.inputs = {1}});
}

}  // namespace nearhop
