// Who is joined to whom, in compressed sparse rows. Graphs that differ only in their weights or
// edge order share one Structure, and with it all that has been derived from it.
#pragma once

#include <nearhop/engine/allocator.h>
#include <nearhop/engine/error.h>
#include <nearhop/engine/tensor.h>
#include <nearhop/graph/memo.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <utility>

namespace nearhop {

using NodeId = std::int32_t;
inline constexpr std::int64_t kMaxNodes = std::numeric_limits<NodeId>::max();

struct NodeCounts {
  NodeCounts(std::int64_t num_nodes) : NodeCounts(num_nodes, num_nodes) {}  // NOLINT(*explicit*)
  NodeCounts(std::int64_t sources, std::int64_t destinations)
      : num_src(sources), num_dst(destinations) {}

  std::int64_t num_src;
  std::int64_t num_dst;
};

class Halo;

/// Rows are destinations. Within a row, sources never decrease, and duplicates keep the order in
/// which they were given. This is "CSR order".
class Structure {
 public:
  /// Trusts its arguments: int64 offsets and int32 sources. Graph's factories are the checked way.
  Structure(std::int64_t num_src, Tensor offsets, Tensor src)
      : num_src_(num_src),
        num_dst_(offsets.numel() - 1),
        offsets_(std::move(offsets)),
        src_(std::move(src)) {}

  /// One rank's part of a larger graph: see Graph::is_part(). The ghosts of `halo` are among the
  /// sources of `local` or, if it is reversed, among its destinations.
  Structure(std::shared_ptr<const Structure> local, std::shared_ptr<const Halo> halo,
            bool is_reversed);

  std::int64_t num_src() const { return num_src_; }
  std::int64_t num_dst() const { return num_dst_; }
  std::int64_t num_edges() const { return src_.numel(); }
  Device device() const { return src_.device(); }
  /// A part refuses what would name its ghosts, so code that knows nothing of parts cannot go
  /// wrong.
  const Tensor& offsets() const {
    if (is_reversed_) refuse_part();
    return offsets_;
  }
  const Tensor& src() const {
    if (halo_ != nullptr) refuse_part();
    return src_;
  }
  const Memo& memo() const { return memo_; }

  /// These are null, and false, unless it is a part.
  const std::shared_ptr<const Halo>& halo() const { return halo_; }
  const std::shared_ptr<const Structure>& local() const { return local_; }
  bool is_reversed() const { return is_reversed_; }

  /// A copy that remembers nothing.
  std::shared_ptr<const Structure> to(Device device) const;

 private:
  [[noreturn]] static void refuse_part();

  std::int64_t num_src_;
  std::int64_t num_dst_;
  Tensor offsets_;
  Tensor src_;
  std::shared_ptr<const Structure> local_;
  std::shared_ptr<const Halo> halo_;
  bool is_reversed_ = false;
  Memo memo_;
};

/// The arrays of a structure on the CPU, for loops.
struct CsrView {
  explicit CsrView(const Structure& structure)
      : num_src(structure.num_src()),
        num_dst(structure.num_dst()),
        num_edges(structure.num_edges()),
        offsets(structure.offsets().data<std::int64_t>()),
        src(structure.src().data<NodeId>()) {
    if (!structure.device().is_cpu()) {
      throw InvalidArgument("a graph on " + to_string(structure.device()) +
                            " cannot be read by the CPU; move it with to()");
    }
  }

  std::int64_t degree(std::int64_t dst) const { return offsets[dst + 1] - offsets[dst]; }
  std::span<const NodeId> row(std::int64_t dst) const {
    return {src + offsets[dst], src + offsets[dst + 1]};
  }
  /// Rounded up, and at least 1: a measure of the work in a row.
  std::int64_t typical_degree() const { return 1 + num_edges / (num_dst + 1); }

  std::int64_t num_src;
  std::int64_t num_dst;
  std::int64_t num_edges;
  const std::int64_t* offsets;
  const NodeId* src;
};

}  // namespace nearhop
