#include <nearhop/engine/machine.h>
#include <nearhop/graph/schedule.h>
#include <nearhop/ops/edges/walk.h>
#include <nearhop/ops/rows/prefetch.h>

#include <numeric>

namespace nearhop::cpu {
namespace {

// An index is filled this many entries at a time, past the end of a row, so that the length of
// most rows costs no mispredicted branch.
constexpr std::int64_t kFillStep = 8;
// Room past the last edge, for that and for the sources of the next batch.
constexpr std::int64_t kSpareEdges = kMaxRowsAhead + kFillStep;

std::int64_t stored_bytes(const WalkOptions& options) {
  return options.width * static_cast<std::int64_t>(size_of(options.dtype));
}

std::int64_t row_bytes(const WalkOptions& options) {
  return stored_bytes({accumulator_of(options.dtype), options.width});
}

// A kernel passes over a few arrays of its width, and returns to some of them.
std::int64_t batch_edges(const WalkOptions& options) {
  const std::int64_t bytes =
      row_bytes({options.dtype, options.scratch_width.value_or(options.width)});
  return std::clamp<std::int64_t>(cache_sizes().core / 8 / (bytes + 1), 16, 2048);
}

// Gives each edge the number that `number_of` gives its segment. Empty segments are passed over.
template <class Number>
void fill_by_segment(std::span<const Segment> segments, std::int64_t* rows, Number number_of) {
  for (const Segment segment : segments) {
    if (segment.length == 0) continue;
    const std::int64_t number = number_of(segment);
    for (std::int64_t i = 0; i < segment.length; i += kFillStep) {
      std::fill_n(rows + i, kFillStep, number);
    }
    rows += segment.length;
  }
}

void look_up(const Tensor& order, const std::int64_t* index, std::int64_t count,
             std::int64_t* out) {
  dispatch_index(order.dtype(), [&]<class Id>() {
    const Id* const ids = order.data<Id>();
    for (std::int64_t i = 0; i < count; ++i) out[i] = ids[index[i]];
  });
}

}  // namespace

EdgeWalk::EdgeWalk(const Context& context, Graph graph, const WalkOptions& options)
    : context_(context),
      graph_(std::move(graph)),
      options_(options),
      traversal_(nearhop::traversal(
          graph_.structure(),
          {.scheduled =
               options.gathers && earns_schedule(graph_.structure(), stored_bytes(options))})) {}

std::int64_t EdgeWalk::threads_for(std::int64_t edges) const {
  constexpr std::int64_t kLinesPerThread = 48 << 10;  // about 30 microseconds
  const std::int64_t lines = edges * (2 + ceil_div(row_bytes(options_), kCacheLine));
  return std::clamp<std::int64_t>(lines / kLinesPerThread, 1, num_threads());
}

void EdgeWalk::run(const Worker& worker) const {
  const std::int64_t num_tasks = traversal_.num_tasks();
  if (num_tasks == 0) return;
  const std::int64_t threads = threads_for(graph_.num_edges() + graph_.num_dst());
  // Long runs keep a community in one core's cache, and short ones keep the threads level.
  const std::int64_t tasks_per_run =
      std::min<std::int64_t>(128, threads == 1 ? num_tasks : ceil_div(num_tasks, 8 * threads));
  const auto work = [&](TaskQueue& queue) {
    EdgeBatch batch(*this, queue, tasks_per_run);
    worker(batch);
  };
  run_workers(ceil_div(num_tasks, tasks_per_run), work, threads);
}

void EdgeWalk::run_on_pieces(const Worker& worker) const {
  const auto work = [&](TaskQueue& queue) {
    EdgeBatch batch(*this, queue, 0);
    worker(batch);
  };
  run_workers(traversal_.num_pieces, work, threads_for(traversal_.num_pieces * kMaxPieceEdges));
}

EdgeBatch::EdgeBatch(const EdgeWalk& walk, TaskQueue& queue, std::int64_t tasks_per_run)
    : walk_(walk),
      queue_(queue),
      tasks_per_run_(tasks_per_run),
      target_size_(batch_edges(walk.options_)),
      capacity_(std::min(target_size_ + kMaxPieceEdges, walk.graph_.num_edges())) {}

void EdgeBatch::start_run(std::int64_t run) {
  const Traversal& traversal = walk_.traversal_;
  if (tasks_per_run_ == 0) {
    const CsrView csr(walk_.graph_.structure());
    const Hub& hub = traversal.hubs[traversal.hub_of_piece[run]];
    piece_.first_edge = csr.offsets[hub.dst] + (run - hub.first_piece) * kMaxPieceEdges;
    piece_.target = static_cast<std::int32_t>(~run);
    piece_.length = std::min(kMaxPieceEdges, csr.offsets[hub.dst + 1] - piece_.first_edge);
    rest_of_run_ = {&piece_, 1};
    src_ = csr.src + piece_.first_edge;
    src_end_ = src_ + piece_.length;
    return;
  }
  const Traversal::Task begin = traversal.tasks[run * tasks_per_run_];
  const Traversal::Task end =
      traversal.tasks[std::min((run + 1) * tasks_per_run_, traversal.num_tasks())];
  rest_of_run_ = {&traversal.segments[begin.segment], traversal.segments.data() + end.segment};
  src_ = traversal.src.data<NodeId>() + begin.edge;
  src_end_ = traversal.src.data<NodeId>() + traversal.tasks.back().edge;
}

bool EdgeBatch::next() {
  src_ += size_;
  if (rest_of_run_.empty()) {
    const auto run = queue_.next();
    if (!run) return false;
    start_run(*run);
  }
  std::size_t count = 0;
  std::int64_t size = 0;
  while (count < rest_of_run_.size() && size < target_size_) size += rest_of_run_[count++].length;
  size_ = size;
  segments_ = rest_of_run_.first(count);
  rest_of_run_ = rest_of_run_.subspan(count);
  for (Index* index : {&src_index_, &dst_index_, &segment_dst_index_, &segment_index_,
                       &position_index_, &edge_index_, &reordered_index_, &visit_index_}) {
    index->is_current = false;
  }
  return true;
}

template <class Fill>
const std::int64_t* EdgeBatch::filled(Index& index, const Fill& fill) {
  if (index.rows == nullptr)
    index.rows = static_cast<std::int64_t*>(allocate(sizeof(std::int64_t)));
  if (!std::exchange(index.is_current, true)) fill(index.rows);
  return index.rows;
}

bool EdgeBatch::outgrows_core(const Rows& whole, std::int64_t num_rows) {
  return num_rows * whole.matrix.ld * static_cast<std::int64_t>(size_of(whole.dtype)) >
         cache_sizes().core;
}

Rows EdgeBatch::at_src(const Rows& whole) {
  const std::int64_t beyond = std::min(sources_beyond(), kMaxRowsAhead);
  const auto fill = [&](std::int64_t* rows) { std::copy_n(src_, size_ + beyond, rows); };
  Rows rows = listed(whole, filled(src_index_, fill), walk_.graph_.num_src());
  rows.index_beyond = beyond;
  return rows;
}

Rows EdgeBatch::widened_at_dst(const Rows& whole) {
  const auto has_edges = [](const Segment& segment) { return segment.length > 0; };
  const std::int64_t* const dsts = filled(segment_dst_index_, [&](std::int64_t* rows) {
    for (const Segment& segment : segments_) {
      if (has_edges(segment)) *rows++ = walk_.traversal_.dst_of(segment);
    }
  });
  const MutableRows wide = scratch_for(whole.matrix, whole.cols);
  cpu::combine({walk_.dtype(), Combine::kCopy, std::ranges::count_if(segments_, has_edges), wide,
                whole.listed(dsts)});
  const auto fill = [&](std::int64_t* rows) {
    fill_by_segment(segments_, rows,
                    [count = std::int64_t{0}](Segment) mutable { return count++; });
  };
  return {{wide.matrix.data, wide.matrix.ld}, wide.cols, wide.dtype, filled(segment_index_, fill)};
}

Rows EdgeBatch::at_dst(const Rows& whole) {
  if (is_half(whole.dtype)) return widened_at_dst(whole);
  if (!is_in_csr_order() && outgrows_core(whole, walk_.graph_.num_dst())) {
    dispatch_float(walk_.dtype(), [&]<class T>() {
      for (const Segment& segment : segments_) {
        prefetch_row(whole.matrix.row<T>(walk_.traversal_.dst_of(segment)), whole.cols);
      }
    });
  }
  const auto fill = [&](std::int64_t* rows) {
    fill_by_segment(segments_, rows,
                    [&](Segment segment) { return walk_.traversal_.dst_of(segment); });
  };
  return {whole.matrix, whole.cols, whole.dtype, filled(dst_index_, fill)};
}

const std::int64_t* EdgeBatch::position_index() {
  return filled(position_index_, [&](std::int64_t* rows) {
    for (const Segment segment : segments_) {
      for (std::int64_t i = 0; i < segment.length; i += kFillStep) {
        std::iota(rows + i, rows + i + kFillStep, segment.first_edge + i);
      }
      rows += segment.length;
    }
  });
}

const std::int64_t* EdgeBatch::edge_index() {
  const Tensor& order = walk_.graph_.edge_order();
  return filled(edge_index_, [&](std::int64_t* rows) {
    dispatch_index(order.dtype(), [&]<class Id>() {
      const Id* const ids = order.data<Id>();
      if (is_in_csr_order()) {
        std::copy_n(ids + segments_.front().first_edge, size_, rows);
        return;
      }
      for (const Segment& segment : segments_) {
        prefetch(ids + segment.first_edge);
        prefetch(ids + segment.first_edge + segment.length);
      }
      look_up(order, position_index(), size_, rows);
    });
  });
}

Rows EdgeBatch::at_edge(const Rows& whole, const Tensor& order) {
  if (!order.defined()) return at_edge(whole);
  const auto fill = [&](std::int64_t* rows) {
    look_up(order, walk_.graph_.edge_order().defined() ? edge_index() : position_index(), size_,
            rows);
  };
  return listed(whole, filled(reordered_index_, fill), walk_.graph_.num_edges());
}

Rows EdgeBatch::at_visit(const Rows& whole, const Tensor& order) {
  if (!order.defined()) return whole.from(first_visit());
  const auto fill = [&](std::int64_t* rows) {
    dispatch_index(order.dtype(),
                   [&]<class Id>() { std::copy_n(order.data<Id>() + first_visit(), size_, rows); });
  };
  return listed(whole, filled(visit_index_, fill), order.numel());
}

const NodeId* EdgeBatch::counting() {
  if (counting_ == nullptr) {
    counting_ = static_cast<NodeId*>(allocate(sizeof(NodeId)));
    std::iota(counting_, counting_ + capacity_, 0);
  }
  return counting_;
}

void* EdgeBatch::allocate(std::int64_t bytes_per_edge) {
  const std::int64_t spare = kSpareEdges * std::int64_t{sizeof(std::int64_t)};
  return buffers_
      .emplace_back(walk_.context_.scratch<std::byte>(capacity_ * bytes_per_edge + spare))
      .data();
}

MutableRows EdgeBatch::scratch(std::int64_t cols) {
  return {{allocate(cols * static_cast<std::int64_t>(size_of(walk_.dtype()))), cols},
          cols,
          walk_.dtype()};
}

MutableRows EdgeBatch::scratch_for(MatrixRef owner, std::int64_t cols) {
  const auto found = std::ranges::find_if(kept_, [&](const Kept& kept) {
    return kept.owner.data == owner.data && kept.owner.ld == owner.ld && kept.rows.cols == cols;
  });
  return found != kept_.end() ? found->rows : kept_.emplace_back(Kept{owner, scratch(cols)}).rows;
}

Rows EdgeBatch::combine(const MutableRows& out, Combine op, const Rows& a, const Rows& b,
                        double negative_slope) const {
  cpu::combine({walk_.dtype(), op, size_, out, a, b, negative_slope});
  return out;
}

Rows EdgeBatch::dots(const MutableRows& out, const Rows& a, const Rows& b, double scale) const {
  cpu::dots({out.dtype, size_, out.cols, out.matrix.data, a, b, scale});
  return out;
}

void EdgeBatch::scale(const MutableRows& rows, double factor) const {
  dispatch_float(walk_.dtype(), [&]<class T>() {
    const auto value = static_cast<T>(factor);
    combine(rows, Combine::kMul, rows, {{&value, 0}, 1, dtype_of<T>()});
  });
}

}  // namespace nearhop::cpu
