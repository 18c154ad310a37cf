// Internal, for .cu files: the loop over edges that the sparse kernels share.
//
// A kernel says how many slots a row has (packs of columns, say, or heads), and each slot of each
// run gets a lane. A row of 40 floats thus takes 10 lanes, and none is idle. Where rows are narrow
// and runs are long, several lanes share a slot and take its edges in turn.
#pragma once

#include <nearhop/engine/gpu/lanes.h>
#include <nearhop/engine/gpu/row_pointer.h>
#include <nearhop/graph/gpu/csr.h>
#include <nearhop/graph/gpu/runs.h>
#include <nearhop/graph/permutation.h>

namespace nearhop::gpu {

/// A lane starts the loads of this many edges before it waits for the first.
inline constexpr int kBatchEdges = 4;

struct Edge {
  std::int64_t position;  // in CSR order
  std::int64_t number;    // in the graph's edge order
  NodeId src;
};

/// The places past `count` repeat the run's last edge, so that loads need no condition.
struct Batch {
  Edge edges[kBatchEdges];
  int count;
};

/// The part of a run that falls to one lane: of every 2^turn_bits edges, that at `turn`.
class Share {
 public:
  __device__ __forceinline__ Share(const Run& run, const NodeId* src, EdgeNumbers numbers, int lane,
                                   int turn_bits)
      : dst(run.dst),
        slot(lane >> turn_bits),
        run_(run),
        src_(src + run.first()),
        numbers_(numbers),
        turn_(lane - (slot << turn_bits)),
        turn_bits_(turn_bits) {}

  template <class Visit>
  __device__ __forceinline__ void each_batch(const Visit& visit) const {
    const unsigned length = run_.length();
#pragma unroll 1
    for (unsigned first = turn_; first < length; first += kBatchEdges << turn_bits_) {
      Batch batch;
      batch.count = std::min<int>(((length - first - 1) >> turn_bits_) + 1, int{kBatchEdges});
#pragma unroll
      for (unsigned i = 0; i < kBatchEdges; ++i) {
        const unsigned place = std::min(first + (i << turn_bits_), length - 1);
        batch.edges[i] = {run_.first() + place, run_.first() + place, src_[place]};
      }
      if (!numbers_.is_identity()) {
#pragma unroll
        for (Edge& edge : batch.edges) edge.number = numbers_[edge.position];
      }
      visit(batch);
    }
  }

  /// Calls use(edge, load(edge), counts) for each place of each batch, where `counts` is false for
  /// the repeats. A long use() under a condition would draw its load down there, behind the others.
  template <class Load, class Use>
  __device__ __forceinline__ void each_place(const Load& load, const Use& use) const {
    each_batch([&](const Batch& batch) {
      decltype(load(batch.edges[0])) loaded[kBatchEdges];
#pragma unroll
      for (int i = 0; i < kBatchEdges; ++i) loaded[i] = load(batch.edges[i]);
#pragma unroll
      for (int i = 0; i < kBatchEdges; ++i) use(batch.edges[i], loaded[i], i < batch.count);
    });
  }

  /// Calls use(edge, load(edge)) for each edge, in order. load() should only read.
  template <class Load, class Use>
  __device__ __forceinline__ void each(const Load& load, const Use& use) const {
    each_place(load, [&](const Edge& edge, const auto& loaded, bool counts) {
      if (counts) use(edge, loaded);
    });
  }

  const NodeId dst;
  const int slot;

 private:
  Run run_;
  const NodeId* src_;
  EdgeNumbers numbers_;
  int turn_;
  int turn_bits_;
};

struct WalkOptions {
  std::int64_t slots;
  /// How much the kernel gathers for each edge. That decides on the row schedule.
  std::int64_t row_bytes = 0;
  /// Set this if neighbouring slots form LaneGroups. No slot is then shared.
  bool has_groups = false;
  /// Slots per pass over the graph.
  std::int64_t tile = kMaxLaunchThreads / kMaxGroupLanes;
  std::optional<bool> schedule{};
};

namespace detail {

struct Sharing {
  __device__ __forceinline__ Share share(const Run& run, std::int64_t lane) const {
    return {run, src, numbers, static_cast<int>(lane), turn_bits};
  }

  const Run* runs;
  const NodeId* src;
  EdgeNumbers numbers;
  int turn_bits;
};

template <class Visit>
struct VisitRuns {
  static constexpr int kLeastBlocks = least_blocks<Visit>();

  __device__ __forceinline__ void operator()(std::int64_t run, std::int64_t lane) const {
    visit(sharing.share(sharing.runs[run], lane));
  }
  Sharing sharing;
  Visit visit;
};

// Where a run's result goes.
template <class Finish>
struct Results {
  using State = typename Finish::State;  // NOLINT(*typename): hipcc 5 needs it

  __device__ __forceinline__ void put(const Run& run, std::int64_t slot, const State& state) const {
    if (run.piece == kWholeRow) {
      finish(run.dst, slot, state);
    } else {
      pieces[run.piece * slots + slot] = state;
    }
  }

  Finish finish;
  State* pieces;
  std::int64_t slots;
};

template <class Gather, class Finish>
struct ReduceRuns {
  using State = typename Finish::State;  // NOLINT(*typename)
  static constexpr int kLeastBlocks = least_blocks<Gather>();

  __device__ __forceinline__ void operator()(std::int64_t index, std::int64_t lane) const {
    const Run run = sharing.runs[index];
    const Share share = sharing.share(run, lane);
    const LaneGroup turns(1 << sharing.turn_bits);
    const State state =
        turns.reduce(gather(share), [](const State& a, const State& b) { return a + b; });
    if (turns.rank() == 0) results.put(run, share.slot, state);
  }

  Sharing sharing;
  Gather gather;
  Results<Finish> results;
};

template <class Finish>
struct MergePieces {
  using State = typename Finish::State;  // NOLINT(*typename)

  __device__ __forceinline__ void operator()(std::int64_t index, std::int64_t slot) const {
    const Run run = runs[index];
    const State* const piece = earlier + run.first() * results.slots + slot;
    State state = *piece;
#pragma unroll 4
    for (int i = 1; i < run.length(); ++i) state = state + piece[i * results.slots];
    results.put(run, slot, state);
  }

  const Run* runs;
  const State* earlier;
  Results<Finish> results;
};

}  // namespace detail

class Walk {
 public:
  Walk(const Context& context, const Structure& structure, EdgeNumbers numbers,
       const WalkOptions& options)
      : context_(context),
        options_(options),
        levels_(runs_of(structure, options.row_bytes, options.schedule)),
        sharing_{first_runs().data(), Csr(structure).src, numbers, turn_bits(structure)} {
    if (options.slots > kMaxLaunchThreads) {
      throw InvalidArgument("on a GPU, a row of a graph's features must be under 4 GiB");
    }
  }
  Walk(const Context& context, const Graph& graph, const WalkOptions& options)
      : Walk(context, graph.structure(), EdgeNumbers(graph), options) {}

  /// Calls visit(share) on every lane.
  template <class Visit>
  void each(const Visit& visit) const {
    launch(detail::VisitRuns<Visit>{sharing_, visit});
  }

  /// gather(share) returns a Finish::State. Those of a row's slot are joined by their operator+,
  /// which must commute, and finish(dst, slot, state) gets the whole.
  template <class Gather, class Finish>
  void reduce(const Gather& gather, const Finish& finish) const {
    using State = typename Finish::State;  // NOLINT(*typename)
    const std::int64_t slots = options_.slots;
    auto pieces = context_.scratch<State>(levels_.front().num_pieces * slots);
    launch(detail::ReduceRuns<Gather, Finish>{sharing_, gather, {finish, pieces.data(), slots}});
    for (const RunLevel& level : std::span(levels_).subspan(1)) {
      auto merged = context_.scratch<State>(level.num_pieces * slots);
      for_each_cell(context_, level.runs.size(), slots,
                    detail::MergePieces<Finish>{
                        level.runs.data(), pieces.data(), {finish, merged.data(), slots}});
      pieces = std::move(merged);
    }
  }

 private:
  const Buffer<Run>& first_runs() const { return levels_.front().runs; }

  // Eight lanes already read a cache line together. Fewer share their slots, as long as that leaves
  // each lane a batch of a typical run.
  int turn_bits(const Structure& structure) const {
    if (options_.has_groups || options_.slots >= 8 || first_runs().size() == 0) return 0;
    const std::int64_t batches = structure.num_edges() / first_runs().size() / kBatchEdges;
    const std::int64_t most = kMaxGroupLanes / lanes_for(options_.slots);
    return bits_for(std::clamp<std::int64_t>(batches, 1, most) + 1) - 1;
  }

  template <class Body>
  void launch(const Body& body) const {
    for_each_cell(context_, first_runs().size(), options_.slots << sharing_.turn_bits, body,
                  options_.tile << sharing_.turn_bits);
  }

  Context context_;
  WalkOptions options_;
  const Runs& levels_;
  detail::Sharing sharing_;
};

}  // namespace nearhop::gpu
