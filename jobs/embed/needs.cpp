#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/resident.h>
#include <nearhop/jobs/embed/needs.h>

#include <bit>

namespace nearhop {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kNarrowestSlice = 4;
constexpr std::int64_t kLineCols = kCacheLine / sizeof(float);

// The buffers of a reader or writer of embeddings.
constexpr std::int64_t kFileBytes = 16 * kMiB;

// What loading and running pyarrow adds.
std::int64_t library_bytes(const std::filesystem::path& path) {
  return embedding_name(path).extension() == ".parquet" ? 160 * kMiB : 0;
}

// The narrowest width that takes as few passes as `most` would, and straddles no cache lines.
std::int64_t even_slice(std::int64_t dim, std::int64_t most) {
  if (most >= dim) return dim;
  if (most < kLineCols) return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(most));
  return round_up(ceil_div(dim, ceil_div(dim, most - most % kLineCols)), kLineCols);
}

}  // namespace

Needs::Needs(const EmbedMethod& method, const MethodSettings& settings, const GraphSize& size,
             std::int64_t id_bytes, std::filesystem::path align_to, std::filesystem::path output)
    : method_(&method),
      own_(method.needs != nullptr ? method.needs(size, settings) : MethodNeeds{}),
      size_(size),
      dim_(settings.dim),
      tall_bytes_(4 * size.num_nodes * dim_),
      id_table_bytes_(8 * size.num_nodes + id_bytes),
      align_to_(std::move(align_to)),
      output_(std::move(output)),
      resident_(trimmed_resident_bytes()) {}

// Code that has yet to run, stacks, the last huge page of each pool, and the decompositions.
std::int64_t Needs::fixed_bytes() const {
  return resident_ + 10 * kMiB + num_threads() * kMiB / 2 + 16 * 8 * dim_ * dim_ +
         library_bytes(align_to_);
}

// A dense block with its temporaries, partial sums and ids. A sparse block takes less.
std::int64_t Needs::worker_bytes() const {
  return 2 * kMiB + 6 * 4 * kDenseBlockRows * dim_ + (kSumsPerWorker + 2) * 8 * dim_ * dim_ +
         std::min(id_table_bytes_, kDenseBlockRows * kMaxIdBytes);
}

std::int64_t Needs::writing_bytes() const {
  return kFileBytes + (library_bytes(align_to_) > 0 ? 0 : library_bytes(output_));
}

std::int64_t Needs::graph_bytes() const {
  return 8 * size_.num_nodes + (size_.weighted ? 8 : 4) * size_.num_edges + id_table_bytes_;
}

std::int64_t Needs::in_memory() const {
  const std::int64_t nodes = size_.num_nodes;
  const std::int64_t edges = size_.num_edges;
  std::int64_t work = own_.memory_bytes + method_->num_tall * tall_bytes_;
  if (method_->run == nullptr) {
    // Two sets of weights, loops, the transpose, and what spmm() remembers of each structure.
    work += (size_.directed ? 48 : 24) * (edges + nodes) + 96 * nodes;
    // With many edges for each node, spmm() may pack a copy of its operand.
    work += std::min(tall_bytes_, 16 * edges);
  }
  if (!align_to_.empty()) work += tall_bytes_ + 8 * nodes;
  // The pool keeps up to an eighth more than is in use.
  return fixed_bytes() + graph_bytes() + work + work / 8 + num_threads() * worker_bytes() +
         writing_bytes();
}

// The buffers of the distributed step, and some numbers for each ghost.
std::int64_t Needs::on_rank(std::int64_t most_own, std::int64_t most_rows) const {
  const std::int64_t row_bytes = round_up(4 * dim_, kCacheLine);
  const std::int64_t buffers = std::clamp(std::max(most_own * row_bytes * 5 / 4, 32 * kMiB),
                                          most_rows * kCacheLine, most_rows * row_bytes);
  return in_memory() - graph_bytes() + buffers + 24 * most_rows;
}

// A number for each node, and the one hub that may be in hand.
std::int64_t Needs::bytes_beside_slices(int workers) const {
  return fixed_bytes() + workers * worker_bytes() + 4 * size_.num_nodes +
         12 * std::min(size_.num_nodes, size_.num_edges);
}

std::int64_t Needs::least_in_files() const {
  const std::int64_t slices = 2 * 4 * kNarrowestSlice * size_.num_nodes;
  const std::int64_t matching = align_to_.empty() ? 0 : id_table_bytes_ + kFileBytes;
  return std::max(bytes_beside_slices(1) + slices,
                  fixed_bytes() + size_.num_nodes + std::max(matching, writing_bytes()));
}

std::int64_t Needs::least_limit() const {
  return method_->run != nullptr ? in_memory() : std::min(in_memory(), least_in_files());
}

Layout Needs::layout_within(std::int64_t limit) const {
  if (in_memory() <= limit) return {.workers = num_threads()};
  if (least_limit() > limit) {
    // What the process holds varies a little from run to run.
    fail<OutOfMemory>("embed",
                      "{} needs a memory limit of at least {}M for {} nodes and {} edges, {} wide; "
                      "found {}{}",
                      method_->name, ceil_div(least_limit(), kMiB) + 4, size_.num_nodes,
                      size_.num_edges, dim_, format_bytes(static_cast<double>(limit)),
                      method_->run != nullptr ? ". prone, fastrp and cleora can work on disk" : "");
  }
  // Wide slices come first, once there are a few workers. More workers get what is left.
  const std::int64_t column_bytes = 2 * 4 * size_.num_nodes;
  const auto workers_beside = [&](std::int64_t cols, int most) {
    const std::int64_t left = limit - bytes_beside_slices(0) - cols * column_bytes;
    return static_cast<int>(std::clamp<std::int64_t>(left / worker_bytes(), 1, most));
  };
  const int few = workers_beside(kNarrowestSlice, std::min(num_threads(), 4));
  const std::int64_t cols = even_slice(dim_, (limit - bytes_beside_slices(few)) / column_bytes);
  const int workers = workers_beside(std::max(cols, kNarrowestSlice), num_threads());
  return {.slice_cols = cols, .workers = workers, .room = limit - bytes_beside_slices(workers)};
}

// Two matrices may be in use while the last checkpoint holds a third.
std::int64_t Needs::scratch_disk(bool in_files) const {
  if (method_->run != nullptr) return 2 * own_.state_bytes;
  if (!in_files) return 3 * tall_bytes_;
  const std::int64_t sparse_bytes = 8 * size_.num_edges + 16 * size_.num_nodes;
  return (align_to_.empty() ? 3 : 4) * tall_bytes_ +
         (method_->num_sparse + (size_.directed ? 1 : 0)) * sparse_bytes;
}

std::int64_t Needs::output_disk() const {
  const bool is_text = output_.extension() == ".csv" || output_.extension() == ".txt";
  return (is_text ? 3 * tall_bytes_ + tall_bytes_ / 2 : tall_bytes_) + 4 * id_table_bytes_;
}

}  // namespace nearhop
