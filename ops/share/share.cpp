#include <nearhop/engine/op.h>
#include <nearhop/ops/epilogue/epilogue.h>
#include <nearhop/ops/share/share.h>

#include <utility>

namespace nearhop {
namespace {

thread_local const Share* innermost = nullptr;

class ChangeOnHost final : public PortableOp {
 public:
  ChangeOnHost(std::string_view name, int count, std::function<void(std::span<double>)> change)
      : name_(name), count_(count), change_(std::move(change)) {}

  std::string_view name() const override { return name_; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    std::vector<TensorSpec> specs;
    for (const Tensor& vector : in.first(count_)) specs.push_back(vector.spec());
    return specs;
  }

  void run(const Context& /*context*/, Inputs in, Outputs out) const override {
    std::vector<double> values;
    for (const Tensor& vector : in) {
      const std::vector<double> own = vector.to_vector<double>();
      values.insert(values.end(), own.begin(), own.end());
    }
    change_(values);
    const double* next = values.data();
    for (Tensor& result : out) {
      result.copy_from(Tensor::borrow(next, {result.shape(), DType::kFloat64}).to(result.dtype()));
      next += result.numel();
    }
  }

 private:
  std::string_view name_;
  int count_;
  std::function<void(std::span<double>)> change_;
};

Tensor numbered_dropout(Tensor values, double probability,
                        const std::function<Tensor(const Graph&)>& numbers, const Graph& graph) {
  if (probability == 0) return values;
  const ShareScope scope({.rows = numbers ? numbers(graph) : Tensor()});
  return dropout(std::move(values), probability);
}

}  // namespace

ShareScope::ShareScope(Share share)
    : share_(std::move(share)), outer_(std::exchange(innermost, &share_)) {}

ShareScope::~ShareScope() { innermost = outer_; }

const Share& current_share() {
  static const Share kWhole;
  return innermost != nullptr ? *innermost : kWhole;
}

std::int64_t rows_in_whole(std::int64_t rows) {
  auto total = static_cast<double>(rows);
  if (current_share().sum) current_share().sum({&total, 1});
  return static_cast<std::int64_t>(total);
}

Tensor edge_dropout(const Graph& graph, Tensor values, double probability) {
  return numbered_dropout(std::move(values), probability, current_share().edges, graph);
}

Features feature_dropout(const Features& x, double probability) {
  if (!x.is_sparse()) return dropout(x.values(), probability);
  return x.with_values(
      numbered_dropout(x.values(), probability, current_share().entries, x.pattern()));
}

std::vector<Tensor> change_on_host(std::string_view name, std::vector<Tensor> vectors, int count,
                                   std::function<void(std::span<double>)> change) {
  for (Tensor& vector : vectors) vector = vector.detach();
  return nearhop::apply(std::make_shared<const ChangeOnHost>(name, count, std::move(change)),
                        std::move(vectors));
}

}  // namespace nearhop
