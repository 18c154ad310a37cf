#include <nearhop/engine/parallel.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/index/check.h>
#include <nearhop/ops/index/loops.h>

namespace nearhop {
namespace {

bool is_host_int64(const Tensor& x) { return x.dtype() == DType::kInt64 && x.device().is_cpu(); }

bool are_all_below(const Tensor& index, std::int64_t limit) {
  const std::span values(index.data<std::int64_t>(), index.numel());
  constexpr std::int64_t kGrain = 4 * grain_for(1);
  if (index.numel() <= kGrain) return cpu::are_within(values, 0, limit - 1);
  const auto faults_in = [&](std::int64_t begin, std::int64_t end) {
    return cpu::are_within(values.subspan(begin, end - begin), 0, limit - 1) ? 0 : 1;
  };
  return parallel_reduce(index.numel(), kGrain, 0, faults_in) == 0;
}

}  // namespace

Tensor index_below(std::string_view where, std::string_view name, const Tensor& index,
                   std::int64_t limit, std::string_view noun) {
  Tensor vector = index_vector(where, name, index);
  if (is_host_int64(vector) && are_all_below(vector, limit)) return vector;
  check_nodes(where, name, vector, limit, noun);
  return vector.to(DType::kInt64);
}

Tensor offsets_of_rows(std::string_view where, const Tensor& offsets, std::int64_t rows) {
  Tensor vector = index_vector(where, "offsets", offsets);
  if (is_host_int64(vector) && vector.numel() > 0) {
    const std::span values(vector.data<std::int64_t>(), vector.numel());
    if (values.front() == 0 && values.back() == rows && cpu::ascend(values)) return vector;
  }
  return checked_offsets(where, vector, rows, "rows of x");
}

}  // namespace nearhop
