#include <nearhop/engine/autograd.h>
#include <nearhop/models/sparse_grad.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <pthread.h>

#include <mutex>
#include <unordered_map>

namespace nearhop {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<const AutogradState*, std::weak_ptr<SparseGrad>> by_table;
};

// Never destroyed, since a static model may outlive it.
Registry& registry() {
  static auto* const instance = [] {
    // A child must not inherit the lock from a thread that the fork left behind.
    constexpr auto kUnlock = [] { registry().mutex.unlock(); };
    pthread_atfork([] { registry().mutex.lock(); }, kUnlock, kUnlock);
    return new Registry();
  }();
  return *instance;
}

SparseGrad::Rows sum_duplicates(const SparseGrad::Rows& rows, std::int64_t limit) {
  if (!rows.ids.device().is_cpu()) {
    const NamedGroups groups(rows.ids, limit);
    return {groups.numbers, reduce_groups(groups.graph, rows.values)};
  }
  // The CPU's NamedGroups may list ids that were not looked up.
  std::vector<std::int64_t> places = rows.ids.to_vector<std::int64_t>();
  std::vector<std::int64_t> ids;
  std::unordered_map<std::int64_t, std::int64_t> place_of(places.size());
  for (std::int64_t& place : places) {
    const auto [entry, is_new] = place_of.try_emplace(place, std::ssize(ids));
    if (is_new) ids.push_back(place);
    place = entry->second;
  }
  const TensorSpec spec{rows.values.shape().with(0, std::ssize(ids)), rows.values.dtype()};
  return {Tensor::of(ids), scatter_add(Tensor::zeros(spec), Tensor::of(places), rows.values)};
}

}  // namespace

std::shared_ptr<SparseGrad> SparseGrad::attach(const Tensor& table) {
  auto grad = std::make_shared<SparseGrad>(table);
  const std::scoped_lock lock(registry().mutex);
  registry().by_table[&table.autograd()] = grad;
  return grad;
}

std::shared_ptr<SparseGrad> SparseGrad::of(const Tensor& parameter) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().by_table.find(&parameter.autograd());
  return found != registry().by_table.end() ? found->second.lock() : nullptr;
}

SparseGrad::~SparseGrad() {
  const std::scoped_lock lock(registry().mutex);
  registry().by_table.erase(&table_.autograd());
}

void SparseGrad::add(Rows rows) {
  parts_.push_back(std::move(rows));
  is_merged_ = false;
}

void SparseGrad::clear() { parts_.clear(); }

SparseGrad::Rows* SparseGrad::merged() {
  if (Tensor& dense = table_.autograd().grad; dense.defined()) {
    for (const Rows& part : parts_)
      dense = scatter_add(std::exchange(dense, {}), part.ids, part.values);
    clear();
  }
  if (parts_.empty()) return nullptr;
  if (!is_merged_) {
    const auto joined = [&](Tensor Rows::* member) {
      std::vector<Tensor> tensors(parts_.size());
      std::ranges::transform(parts_, tensors.begin(), member);
      return tensors.size() == 1 ? tensors.front() : concat(std::move(tensors), 0);
    };
    parts_ = {sum_duplicates({joined(&Rows::ids), joined(&Rows::values)}, table_.rows())};
    is_merged_ = true;
  }
  return &parts_.front();
}

}  // namespace nearhop
