#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sorting/sorting.h>
#include <nearhop/graph/transpose.h>

namespace nearhop {
namespace {

// What a structure was transposed from. Weak, because that one remembers this one.
struct Origin {
  std::weak_ptr<const Structure> structure;
  Tensor order;
};

bool is_identity(const Tensor& order) {
  return dispatch_index(order.dtype(), [&]<class EdgeId>() {
    return std::is_sorted(order.data<EdgeId>(), order.data<EdgeId>() + order.numel());
  });
}

// Most directed graphs fail this, by their first edge.
bool may_be_symmetric(const CsrView& csr) {
  if (csr.num_src != csr.num_dst) return false;
  const auto dst = std::upper_bound(csr.offsets, csr.offsets + csr.num_dst, 0) - csr.offsets - 1;
  return csr.num_edges == 0 || std::ranges::binary_search(csr.row(csr.src[0]), dst);
}

// In both of these a null structure stands for `forward`, which must not remember a hold on itself.
SortedEdges reverse_on_cpu(const Structure& forward) {
  if (may_be_symmetric(CsrView(forward))) {
    if (auto reverses = cpu::find_reverses(forward, expand_offsets(forward.offsets()))) {
      return {nullptr, *std::move(reverses)};
    }
  }
  return cpu::sort_unordered({expand_offsets(forward.offsets()), forward.src()},
                             {forward.num_dst(), forward.num_src()}, true);
}

SortedEdges reverse_of(const Structure& forward) {
  if constexpr (kHasGpu) {
    if (!forward.device().is_cpu()) {
      const auto equal = [&](const Tensor& a, const Tensor& b) {
        return a.numel() == b.numel() && gpu::are_equal(Context::current(a.device()), a, b);
      };
      SortedEdges reverse = sort_edges(expand_offsets(forward.offsets()), forward.src(),
                                       {forward.num_dst(), forward.num_src()});
      if (equal(reverse.structure->offsets(), forward.offsets()) &&
          equal(reverse.structure->src(), forward.src())) {
        reverse.structure = nullptr;
      }
      return reverse;
    }
  }
  SortedEdges reverse = reverse_on_cpu(forward);
  if (is_identity(reverse.order)) reverse.order = {};
  return reverse;
}

SortedEdges sort_reversed(const std::shared_ptr<const Structure>& forward) {
  SortedEdges reverse = reverse_of(*forward);
  if (reverse.structure == nullptr) return reverse;
  reverse.structure->memo().get("origin", [&] { return Origin{forward, reverse.order}; });
  return reverse;
}

}  // namespace

SortedEdges transpose_of(const std::shared_ptr<const Structure>& forward) {
  const Memo& memo = forward->memo();
  const Origin& origin = memo.get("origin", [] { return Origin{}; });
  if (auto original = origin.structure.lock()) {
    return {std::move(original), memo.get("to_origin", [&] { return inverse_of(origin.order); })};
  }
  const SortedEdges& reverse = memo.get("transpose", [&] { return sort_reversed(forward); });
  return {reverse.structure != nullptr ? reverse.structure : forward, reverse.order};
}

void declare_symmetric(const Structure& structure, const Tensor& order) {
  structure.memo().get("transpose", [&] { return SortedEdges{nullptr, order}; });
}

}  // namespace nearhop
