#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/validation.h>

#include <array>

namespace nearhop {
namespace cpu {
namespace {

// Seen as unsigned, a negative index is a very large one.
std::uint64_t largest_index(const Context& /*context*/, const Tensor& indices) {
  return dispatch_index(indices.dtype(), [&]<class Index>() {
    const auto* const index = indices.data<Index>();
    const auto larger = [](std::uint64_t a, std::uint64_t b) { return std::max(a, b); };
    const auto largest_in = [&](std::int64_t begin, std::int64_t end) {
      // Several running maxima, since each step of one waits for the step before.
      std::array<std::uint64_t, 4> results{};
      for (; begin + std::ssize(results) <= end; begin += std::ssize(results)) {
        for (int i = 0; i < std::ssize(results); ++i)
          results[i] = larger(results[i], index[begin + i]);
      }
      for (; begin < end; ++begin) results[0] = larger(results[0], index[begin]);
      return std::ranges::max(results);
    };
    return parallel_reduce(indices.numel(), grain_for(1), std::uint64_t{0}, largest_in, larger);
  });
}

}  // namespace
}  // namespace cpu

Tensor index_vector(std::string_view where, std::string_view name, const Tensor& indices) {
  require(indices.defined(), where, "{} is missing (undefined, or None)", name);
  require(
      indices.rank() == 1 && (indices.dtype() == DType::kInt32 || indices.dtype() == DType::kInt64),
      where, "{} must be a vector of int32 or int64, found {}", name, indices.spec());
  return indices.contiguous();
}

void check_node_counts(std::string_view where, NodeCounts counts) {
  for (const std::int64_t count : {counts.num_src, counts.num_dst}) {
    require(count >= 0 && count <= kMaxNodes, where, "a node count must be 0 to {}, found {}",
            kMaxNodes, count);
  }
}

std::int64_t check_nodes(std::string_view where, std::string_view name, const Tensor& indices,
                         std::int64_t limit, std::string_view noun) {
  if (indices.numel() == 0) return 0;
  const std::uint64_t largest =
      NEARHOP_RUN(largest_index, Context::current(indices.device()), indices);
  if (std::cmp_less(largest, limit)) return static_cast<std::int64_t>(largest) + 1;
  const auto index = indices.to_vector<std::int64_t>();
  const auto bad =
      std::ranges::find_if(index, [&](std::int64_t node) { return node < 0 || node >= limit; });
  fail(where, "{}[{}] is {}; expected a {} number from 0 and below {}", name, bad - index.begin(),
       *bad, noun, limit);
}

Tensor checked_offsets(std::string_view where, const Tensor& given, std::int64_t count,
                       std::string_view things) {
  Tensor offsets = Tensor::empty({index_vector(where, "offsets", given).shape(), DType::kInt64});
  offsets.copy_from(given);
  require(offsets.numel() > 0, where, "offsets is empty; it needs one more entry than rows");
  const auto* const offset = offsets.data<std::int64_t>();
  const std::int64_t last = offsets.numel() - 1;
  require(offset[0] == 0, where, "offsets[0] must be 0, found {}", offset[0]);
  if (const auto i = find_first(last, [=](std::int64_t j) { return offset[j + 1] < offset[j]; })) {
    fail(where, "offsets[{}] is {}, below the {} before it", *i + 1, offset[*i + 1], offset[*i]);
  }
  require(offset[last] == count, where, "offsets[{}] must be the number of {}, {}, found {}", last,
          things, count, offset[last]);
  return offsets.to(given.device());
}

bool has_sorted_rows(const Tensor& offsets, const Tensor& src) {
  const auto* const begin = offsets.data<std::int64_t>();
  const auto* const sources = src.data<NodeId>();
  // The sources may fall only where a row begins. Counting both needs no branch for each row.
  const auto falls = [=](std::int64_t first, std::int64_t last) {
    std::int64_t count = 0;
    for (std::int64_t e = begin[first] + 1; e < begin[last]; ++e) {
      count += static_cast<std::uint32_t>(sources[e] - sources[e - 1]) >> 31;
    }
    for (std::int64_t row = first + 1; row < last; ++row) {
      const std::int64_t e = begin[row];
      if (e > begin[first] && e < begin[row + 1]) count -= sources[e] < sources[e - 1] ? 1 : 0;
    }
    return count;
  };
  const std::int64_t num_rows = offsets.numel() - 1;
  const std::int64_t grain = grain_for(1 + src.numel() / (num_rows + 1));
  return parallel_reduce(num_rows, grain, std::int64_t{0}, falls) == 0;
}

void check_constant_weight(std::string_view where, const Tensor& weight, std::int64_t num_edges,
                           Device device) {
  if (!weight.defined()) return;
  require_real(where, "weight", weight);
  require_spec(where, "weight", weight, {{num_edges}, weight.dtype()});
  require_same_device(where, "weight", weight.device(), "the graph", device);
  require(!weight.requires_grad(), where,
          "a graph's own weights are constants, but weight needs a gradient; detach() it first");
}

void check_whole(std::string_view where, const Structure& structure) {
  require(structure.halo() == nullptr, where,
          "this needs the whole graph, and cannot run on one rank's part of it");
}

void check_square(std::string_view where, const Structure& structure) {
  check_whole(where, structure);
  require(structure.num_src() == structure.num_dst(), where,
          "the graph must be square, found {} sources and {} destinations", structure.num_src(),
          structure.num_dst());
}

}  // namespace nearhop
