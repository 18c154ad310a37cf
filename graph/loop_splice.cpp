#include <nearhop/engine/parallel.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/loop_splice.h>
#include <nearhop/graph/permutation.h>

#include <cstring>

namespace nearhop::cpu {
namespace {

// Rows of up to this many edges all take the same steps, so that no branch is mispredicted.
constexpr std::int64_t kShortRow = 16;

// The position of the first edge into `dst` whose source is not below it.
std::int64_t place_of_loop(const CsrView& csr, NodeId dst) {
  std::int64_t first = csr.offsets[dst];
  std::int64_t count = csr.degree(dst);
  while (count > kShortRow) {
    const std::int64_t half = count / 2;
    first += half & -std::int64_t{csr.src[first + half] < dst};
    count -= half;
  }
  const NodeId* const src = csr.src + first;
  if (first + kShortRow > csr.num_edges) return std::lower_bound(src, src + count, dst) - csr.src;
  std::int32_t below = 0;
#pragma GCC unroll 1  // or GCC unrolls it before it can vectorise it
  for (std::int32_t i = 0; i < kShortRow; ++i) {
    below += int{src[i] < dst} & int{i < static_cast<std::int32_t>(count)};
  }
  return first + below;
}

}  // namespace

LoopSplice::LoopSplice(const Structure& structure, LoopEdit edit)
    : csr_(structure),
      src_(structure.src()),
      adds_(edit != LoopEdit::kRemove),
      cuts_(std::min(csr_.num_src, csr_.num_dst)) {
  const std::int64_t work = 8 + csr_.typical_degree() / 4;
  parallel_each(num_nodes(), work, [csr = csr_, cuts = cuts_.data(), edit](std::int64_t dst) {
    const std::int64_t begin = place_of_loop(csr, static_cast<NodeId>(dst));
    std::int64_t end = begin;
    while (end < csr.num_edges && csr.src[end] == dst && end < csr.offsets[dst + 1]) ++end;
    cuts[dst] = {edit == LoopEdit::kAdd ? end : begin, end, 0};
  });
  std::int64_t shift = 0;
  for (Cut& cut : cuts_) {
    cut.to = cut.begin + shift;
    shift += (adds_ ? 1 : 0) - (cut.end - cut.begin);
  }
  num_edges_ = csr_.num_edges + shift;
}

template <class T, class OfLoop>
Tensor LoopSplice::splice(const Tensor& old, const OfLoop& of_loop) const {
  Tensor result = Tensor::empty({{num_edges_}, dtype_of<T>()});
  const T* const from = old.data<T>();
  T* const to = result.mutable_data<T>();
  const Cut* const cuts = cuts_.data();
  const std::int64_t gap = adds_ ? 1 : 0;
  const auto copy_rows = [=, num_old = csr_.num_edges](std::int64_t first, std::int64_t last) {
    std::int64_t read = first > 0 ? cuts[first - 1].end : 0;
    std::int64_t write = first > 0 ? cuts[first - 1].to + gap : 0;
    const std::int64_t room = cuts[last - 1].to - kShortRow;
    Cut next = cuts[first];
    for (std::int64_t node = first; node < last; ++node) {
      // Loaded a row early, so as not to wait for this row's stores: see sorting/scatter.h.
      const Cut cut = std::exchange(next, cuts[std::min(node + 1, last - 1)]);
      // A short stretch writes too far, and the next ones put that right.
      if (cut.begin - read <= kShortRow && write <= room && read + kShortRow <= num_old) {
        std::memcpy(to + write, from + read, kShortRow * sizeof(T));
      } else {
        std::copy(from + read, from + cut.begin, to + write);
      }
      if (gap > 0) to[cut.to] = static_cast<T>(of_loop(node));
      read = cut.end;
      write = cut.to + gap;
    }
  };
  parallel_for(num_nodes(), 2 * grain_for(12 + csr_.typical_degree()), copy_rows);
  const std::int64_t tail = num_nodes() > 0 ? cuts[num_nodes() - 1].end : 0;
  std::copy_backward(from + tail, from + csr_.num_edges, to + num_edges_);
  return result;
}

std::shared_ptr<const Structure> LoopSplice::structure() const {
  Tensor offsets = Tensor::empty({{csr_.num_dst + 1}, DType::kInt64});
  auto* const begin = offsets.mutable_data<std::int64_t>();
  for (std::int64_t dst = 0; dst < num_nodes(); ++dst) {
    begin[dst] = csr_.offsets[dst] + cuts_[dst].to - cuts_[dst].begin;
  }
  for (std::int64_t dst = num_nodes(); dst <= csr_.num_dst; ++dst) {
    begin[dst] = csr_.offsets[dst] + num_edges_ - csr_.num_edges;
  }
  const Tensor src = splice<NodeId>(src_, [](std::int64_t node) { return node; });
  return std::make_shared<const Structure>(csr_.num_src, offsets, src);
}

Tensor LoopSplice::weights(const Tensor& old, double of_new_loop) const {
  return dispatch_float(old.dtype(), [&]<class T>() {
    return splice<T>(old, [&, weight = old.data<T>()](std::int64_t node) {
      const std::int64_t dropped = last_dropped(node);
      return dropped < csr_.num_edges ? weight[dropped] : of_new_loop;
    });
  });
}

KeptEdges LoopSplice::kept_edges(const Graph& old) const {
  KeptEdges kept(csr_.num_edges + (adds_ ? num_nodes() : 0), true);
  const EdgeNumbers old_number(old);
  std::uint8_t* const is_kept = kept.flags();
  for (const Cut cut : cuts_) {
    for (std::int64_t e = cut.begin; e < cut.end; ++e) is_kept[old_number[e]] = 0;
  }
  return kept;
}

Tensor LoopSplice::order(const Graph& old) const {
  const DType type = index_type_for(csr_.num_edges + (adds_ ? num_nodes() : 0));
  const Tensor old_numbers = old.edge_order().defined()
                                 ? old.edge_order().to(type)
                                 : counting({{csr_.num_edges}, type}, Device{});
  Tensor numbers = dispatch_index(type, [&]<class EdgeId>() {
    return splice<EdgeId>(old_numbers,
                          [first = csr_.num_edges](std::int64_t node) { return first + node; });
  });
  if (drops_edges()) kept_edges(old).renumber(numbers);
  return numbers.to(index_type_for(num_edges_));
}

}  // namespace nearhop::cpu
