#include <nearhop/engine/parallel.h>
#include <nearhop/graph/schedule.h>
#include <nearhop/graph/traversal.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kTaskCost = 512;  // in edges
constexpr std::int64_t kRowCost = 4;

Segment whole(std::int64_t first_edge, std::int64_t target, std::int64_t length) {
  return {first_edge, static_cast<std::int32_t>(target), static_cast<std::uint16_t>(length), 0, 0,
          0};
}

// One segment for each row, or for each piece of a hub.
Traversal cut_rows(const CsrView& csr, std::span<const NodeId> order) {
  Traversal result;
  std::int64_t count = csr.num_dst;
  for (std::int64_t dst = 0; dst < csr.num_dst; ++dst) {
    count += std::max<std::int64_t>(csr.degree(dst) - 1, 0) / kMaxPieceEdges;
  }
  result.segments = Buffer<Segment>(count);
  Segment* next = result.segments.data();
  for (std::int64_t i = 0; i < csr.num_dst; ++i) {
    const std::int64_t dst = order.empty() ? i : order[i];
    if (csr.degree(dst) <= kMaxPieceEdges) {
      *next++ = whole(csr.offsets[dst], dst, csr.degree(dst));
      continue;
    }
    result.hubs.push_back(
        {static_cast<NodeId>(dst), result.num_pieces, ceil_div(csr.degree(dst), kMaxPieceEdges)});
    const std::int64_t end = csr.offsets[dst + 1];
    for (std::int64_t e = csr.offsets[dst]; e < end; e += kMaxPieceEdges) {
      result.hub_of_piece.push_back(static_cast<std::int32_t>(result.hubs.size() - 1));
      *next++ = whole(e, ~result.num_pieces++, std::min(kMaxPieceEdges, end - e));
    }
  }
  return result;
}

std::vector<Traversal::Task> cut_tasks(std::span<const Segment> segments, std::int64_t task_cost,
                                       std::int64_t most_segments) {
  std::vector<Traversal::Task> tasks{{0, 0}};
  Traversal::Task end{0, 0};
  for (const Segment& segment : segments) {
    ++end.segment;
    end.edge += segment.length;
    const std::int64_t count = end.segment - tasks.back().segment;
    if (end.edge - tasks.back().edge + kRowCost * count >= task_cost || count == most_segments ||
        end.segment == std::ssize(segments)) {
      tasks.push_back(end);
    }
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
      result.tasks = cut_tasks(result.segments, kTaskCost, kTaskCost);
    }
    result.in_csr_order = order.empty() && block == 0;
    result.src = result.in_csr_order ? structure.src() : sources_in_visiting_order(csr, result);
    return result;
  });
}

}  // namespace nearhop
