#include <nearhop/engine/parallel.h>
#include <nearhop/graph/schedule.h>
#include <nearhop/graph/traversal.h>

#include <array>
#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kTaskCost = 512;  // in edges
constexpr std::int64_t kRowCost = 4;
constexpr std::int64_t kRowsPerRun = 1 << 14;

Segment whole(std::int64_t first_edge, std::int64_t target, std::int64_t length) {
  return {first_edge, static_cast<std::int32_t>(target), static_cast<std::uint16_t>(length), 0, 0,
          0};
}

// Lists the hubs, and returns for each run of kRowsPerRun rows how many come before it.
std::vector<std::int64_t> find_hubs(const CsrView& csr, std::span<const NodeId> order,
                                    Traversal& result) {
  std::vector<std::vector<NodeId>> found(ceil_div(csr.num_dst, kRowsPerRun));
  parallel_for(csr.num_dst, kRowsPerRun, [&](std::int64_t begin, std::int64_t end) {
    const CsrView rows = csr;
    for (std::int64_t i = begin; i < end; ++i) {
      const NodeId dst = order.empty() ? static_cast<NodeId>(i) : order[i];
      if (rows.degree(dst) > kMaxPieceEdges) [[unlikely]]
        found[begin / kRowsPerRun].push_back(NodeId{dst});
    }
  });
  std::vector<std::int64_t> hubs_before;
  for (const std::vector<NodeId>& run : found) {
    hubs_before.push_back(std::ssize(result.hubs));
    for (const NodeId dst : run) {
      const std::int64_t pieces = ceil_div(csr.degree(dst), kMaxPieceEdges);
      result.hub_of_piece.insert(result.hub_of_piece.end(), pieces,
                                 static_cast<std::int32_t>(result.hubs.size()));
      result.hubs.push_back({dst, result.num_pieces, pieces});
      result.num_pieces += pieces;
    }
  }
  return hubs_before;
}

// One segment for each row, or for each piece of a hub.
Traversal cut_rows(const CsrView& csr, std::span<const NodeId> order) {
  Traversal result;
  const std::vector<std::int64_t> hubs_before = find_hubs(csr, order, result);
  const std::int64_t num_hubs = std::ssize(result.hubs);
  result.segments = Buffer<Segment>(csr.num_dst - num_hubs + result.num_pieces);
  parallel_for(csr.num_dst, kRowsPerRun, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t hub = hubs_before[begin / kRowsPerRun];
    std::int64_t piece = hub < num_hubs ? result.hubs[hub].first_piece : result.num_pieces;
    Segment* next = result.segments.data() + (begin - hub + piece);
    const std::int64_t* const offsets = csr.offsets;
    const NodeId* const rows = order.empty() ? nullptr : order.data();
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t dst = rows == nullptr ? i : rows[i];
      const std::int64_t first = offsets[dst];
      const std::int64_t last = offsets[dst + 1];
      if (last - first <= kMaxPieceEdges) [[likely]] {
        *next++ = whole(first, dst, last - first);
        continue;
      }
      for (std::int64_t e = first; e < last; e += kMaxPieceEdges) {
        *next++ = whole(e, ~piece++, std::min(kMaxPieceEdges, last - e));
      }
    }
  });
  return result;
}

// The end of a row is a branch, which is predicted only if the rows before had the same length. So
// short rows are sorted by that, within windows too small to undo the schedule.
void sort_by_length(std::span<Segment> segments) {
  static constexpr std::int64_t kLongRow = 63;
  constexpr std::int64_t kWindow = 256;
  parallel_for(std::ssize(segments), kWindow, [&](std::int64_t begin, std::int64_t end) {
    const std::vector<Segment> given(&segments[begin], &segments[begin] + (end - begin));
    const auto key = [](const Segment& row) {
      return std::min<std::int64_t>(row.length, kLongRow);
    };
    std::array<std::int64_t, kLongRow + 1> place{};
    for (const Segment& row : given) ++place[key(row)];
    std::exclusive_scan(place.begin(), place.end(), place.begin(), begin);
    for (const Segment& row : given) segments[place[key(row)]++] = row;
  });
}

std::vector<Traversal::Task> cut_tasks(std::span<const Segment> segments, std::int64_t task_cost,
                                       std::int64_t most_segments) {
  std::vector<Traversal::Task> tasks{{0, 0}};
  for (std::int64_t segment = 0, edge = 0; segment < std::ssize(segments);) {
    const std::int64_t stop = std::min(segment + most_segments, std::ssize(segments));
    const std::int64_t full = edge + kRowCost * segment + task_cost;
    do {
      edge += segments[segment++].length;
    } while (segment < stop && edge + kRowCost * segment < full);
    tasks.push_back({segment, edge});
  }
  return tasks;
}

// The rows of a panel, cut wherever their sources enter another block, and sorted by block.
std::vector<Segment> cut_panel(const CsrView& csr, std::span<const Segment> rows,
                               std::int64_t source_block) {
  std::vector<std::pair<std::int64_t, Segment>> parts;
  for (std::size_t slot = 0; slot < rows.size(); ++slot) {
    const Segment& row = rows[slot];
    const NodeId* const first = csr.src + row.first_edge;
    const NodeId* const last = first + row.length;
    if (first == last) parts.emplace_back(0, row);
    for (const NodeId* begin = first; begin != last;) {
      const std::int64_t block = *begin / source_block;
      const NodeId* const end = std::lower_bound(begin, last, (block + 1) * source_block);
      Segment part = whole(begin - csr.src, row.target, end - begin);
      part.slot = slot;
      part.resumes = begin != first ? 1 : 0;
      part.suspends = end != last ? 1 : 0;
      parts.emplace_back(block, part);
      begin = end;
    }
  }
  std::ranges::stable_sort(parts, {}, [](const auto& part) { return part.first; });
  std::vector<Segment> segments(parts.size());
  std::ranges::transform(parts, segments.begin(), [](const auto& part) { return part.second; });
  return segments;
}

// Makes each task a panel of many rows, which it takes through the source blocks together.
void block_sources(const CsrView& csr, std::int64_t source_block, Traversal& result) {
  result.num_slots = std::min(kMaxPanelRows, result.segments.size());
  const std::int64_t cost = (csr.num_edges + kRowCost * csr.num_dst) / kMinPanels;
  result.tasks = cut_tasks(result.segments, cost, kMaxPanelRows);
  std::vector<std::vector<Segment>> panels(result.num_tasks());
  parallel_for(result.num_tasks(), 1, [&](std::int64_t task, std::int64_t next) {
    const Segment* const rows = result.segments.data();
    panels[task] = cut_panel(
        csr, {rows + result.tasks[task].segment, rows + result.tasks[next].segment}, source_block);
  });
  for (std::int64_t task = 0; task < result.num_tasks(); ++task) {
    result.tasks[task + 1].segment = result.tasks[task].segment + std::ssize(panels[task]);
  }
  result.segments = Buffer<Segment>(result.tasks.back().segment);
  parallel_for(result.num_tasks(), 1, [&](std::int64_t task, std::int64_t /*next*/) {
    std::ranges::copy(panels[task], result.segments.data() + result.tasks[task].segment);
  });
}

Tensor sources_in_visiting_order(const CsrView& csr, const Traversal& walk) {
  Tensor src = Tensor::empty({{csr.num_edges}, DType::kInt32});
  auto* const out = src.mutable_data<NodeId>();
  parallel_each(walk.num_tasks(), csr.num_edges / (walk.num_tasks() + 1), [&](std::int64_t task) {
    NodeId* next = out + walk.tasks[task].edge;
    for (std::int64_t s = walk.tasks[task].segment; s < walk.tasks[task + 1].segment; ++s) {
      next = std::copy_n(csr.src + walk.segments[s].first_edge, walk.segments[s].length, next);
    }
  });
  return src;
}

}  // namespace

const Traversal& traversal(const Structure& structure, TraversalOptions options) {
  std::span<const NodeId> order;
  if (options.scheduled) order = row_schedule(structure).order;
  const std::int64_t block = options.source_block < structure.num_src() ? options.source_block : 0;
  return structure.memo().get("traversal", 2 * block + (order.empty() ? 0 : 1), [&] {
    const CsrView csr(structure);
    Traversal result = cut_rows(csr, order);
    if (block > 0) {
      block_sources(csr, block, result);
    } else {
      if (!order.empty()) sort_by_length(result.segments);
      result.tasks = cut_tasks(result.segments, kTaskCost, kTaskCost);
    }
    result.in_csr_order = order.empty() && block == 0;
    result.src = result.in_csr_order ? structure.src() : sources_in_visiting_order(csr, result);
    return result;
  });
}

}  // namespace nearhop
