#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/embed/skipgram.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/skipgram/kernels.h>

#include <cmath>

namespace nearhop {
namespace {

// Of Adagrad. The rate is the greatest length of a step, and falls to 0. The first squares make a
// node's early steps those of plain SGD, at a rate of about 0.1.
constexpr double kRate = 2;
constexpr double kFirstSquares = 300;
// An L2 penalty for each pair. Without it, a rate that suits a dense graph fits a small one's
// noise.
constexpr double kDecay = 0.008;

std::int64_t width_of(const SkipGramOptions& options) {
  const std::int64_t width = round_up(options.dim, cpu::kSkipGramWidthStep);
  // The kernel goes down a column of many rows, which would then all fall in a set or two of L1.
  return width % 512 == 0 ? width + cpu::kSkipGramWidthStep : width;
}

// A negative is shared by some hundred pairs, so a few would be too noisy. At least eight are
// drawn, and weighted to count as the number that was asked for.
std::int64_t drawn_negatives(const SkipGramOptions& options) {
  return std::max<std::int64_t>(options.negatives, 8);
}

// The rows of gradients that a walk has.
std::int64_t centre_rows(const SkipGramOptions& options) {
  return round_up(options.length, cpu::kCentres);
}
std::int64_t context_rows(const SkipGramOptions& options) {
  return options.length + ceil_div(options.length, cpu::kStretch) * drawn_negatives(options);
}

// Sixteen neighbouring nodes stay together, since their entries in an array share a cache line.
std::int64_t block_of(NodeId node, std::int64_t num_blocks) {
  const std::uint32_t hash = (static_cast<std::uint32_t>(node) >> 4U) * 0x9E3779B9U;
  return hash * num_blocks >> 32U;
}

// Moves the nodes of one block. The other arguments are as in SkipGram::Table.
void move_block(std::int64_t block, std::int64_t num_blocks, std::span<const NodeId> nodes,
                std::int32_t* last_link, cpu::AscendArgs args) {
  const Buffer<cpu::GradientLink> links(std::ssize(nodes));
  std::int32_t num_links = 0;
  for (std::int32_t row = 0; row < std::ssize(nodes); ++row) {
    links[num_links].row = row;
    num_links += nodes[row] != kNoNode && block_of(nodes[row], num_blocks) == block ? 1 : 0;
  }
  const Buffer<cpu::LinkedNode> linked(num_links);
  std::int64_t num_linked = 0;
  for (std::int32_t link = 0; link < num_links; ++link) {
    const NodeId node = nodes[links[link].row];
    links[link].next = std::exchange(last_link[node], link);
    linked[num_linked].node = node;
    num_linked += links[link].next < 0 ? 1 : 0;
  }
  const std::span distinct(linked.data(), num_linked);
  for (auto& [node, first_link] : distinct) first_link = std::exchange(last_link[node], -1);
  const Buffer<float> scratch(args.width);
  args.nodes = distinct;
  args.links = links.data();
  args.scratch = scratch.data();
  cpu::ascend(args);
}

}  // namespace

std::int64_t SkipGram::batch_size(std::int64_t num_nodes, const SkipGramOptions& options) {
  // Enough steps to learn from even on a small graph, and gradients that stay in the cache.
  const std::int64_t most = std::max<std::int64_t>(16384 / options.length, 1);
  return std::clamp<std::int64_t>(num_nodes / 128, 1, most);
}

MethodNeeds SkipGram::needs(std::int64_t num_nodes, const SkipGramOptions& options) {
  const std::int64_t row_bytes = width_of(options) * 4;
  const std::int64_t state = 2 * num_nodes * (row_bytes + 4);
  const std::int64_t grads =
      batch_size(num_nodes, options) * (centre_rows(options) + context_rows(options));
  const std::int64_t unpadded = width_of(options) == options.dim ? 0 : options.dim * 4;
  // Each node has two links, and a weight and a slot as a negative.
  return {state + grads * (row_bytes + 12 + 8 * num_threads()) + num_nodes * (28 + unpadded),
          state};
}

SkipGram::Table::Table(std::int64_t num_nodes, std::int64_t width, std::int64_t num_grads)
    : grads(num_grads * width), nodes(num_grads), last_link(num_nodes) {
  std::ranges::fill(last_link, -1);
}

SkipGram::SkipGram(const SkipGramOptions& options, std::span<const std::uint64_t> node_seeds,
                   std::vector<double> noise, const MethodState& saved)
    : options_(options),
      noise_(std::ssize(noise)),
      centres_(noise_.size(), width_of(options),
               batch_size(noise_.size(), options) * centre_rows(options)),
      contexts_(noise_.size(), width_of(options),
                batch_size(noise_.size(), options) * context_rows(options)) {
  const std::int64_t num_nodes = noise_.size();
  for (NodeId node = 0; node < num_nodes; ++node) noise_[node].own = node;
  fill_alias_table(noise_, noise);

  const std::int64_t width = width_of(options);
  for (const auto& [name, table] : {std::pair("centre", &centres_), {"context", &contexts_}}) {
    const auto start = [&](const std::string& part, const TensorSpec& spec, double value) {
      if (saved.empty()) return Tensor::full(spec, value);
      require_spec("skip-gram", part, saved.at(part), spec);
      return saved.at(part);
    };
    table->vectors = start(name + std::string("_vectors"), {{num_nodes, width}}, 0);
    table->squares = start(name + std::string("_squares"), {{num_nodes}}, kFirstSquares);
  }
  if (!saved.empty()) return;
  auto* const vectors = centres_.vectors.mutable_data<float>();
  const double scale = 0.05 / std::sqrt(options.dim);
  parallel_each(num_nodes, width, [&](std::int64_t node) {
    const RandomKey key(node_seeds[node]);
    for (std::int64_t col = 0; col < options.dim; ++col) {
      vectors[node * width + col] = static_cast<float>((key.uniform(col) - 0.5) * scale);
    }
  });
}

void SkipGram::find_gradients(std::int64_t index, std::span<const NodeId> walk, RandomKey key) {
  const std::int64_t width = width_of(options_);
  const std::int64_t first_centre = index * centre_rows(options_);
  const std::int64_t first_context = index * context_rows(options_);
  const std::int64_t first_negative = first_context + options_.length;
  std::fill_n(&centres_.nodes[first_centre], centre_rows(options_), kNoNode);
  std::fill_n(&contexts_.nodes[first_context], context_rows(options_), kNoNode);
  walk = {walk.begin(), std::ranges::find(walk, kNoNode)};
  if (walk.size() < 2) return;
  std::ranges::copy(walk, &centres_.nodes[first_centre]);
  std::ranges::copy(walk, &contexts_.nodes[first_context]);

  const std::int64_t drawn = drawn_negatives(options_);
  const RandomKey negatives = key.fork(0);
  for (std::int64_t i = 0; i < ceil_div(std::ssize(walk), cpu::kStretch) * drawn; ++i) {
    const auto [slot, coin] = Draw(negatives.bits(i), noise_.size());
    contexts_.nodes[first_negative + i] = noise_[slot].pick(coin);
  }
  cpu::walk_gradients(
      {.width = width,
       .centres = centres_.vectors.data<float>(),
       .contexts = contexts_.vectors.data<float>(),
       .walk = walk,
       .window = options_.window,
       .key = key.fork(1),
       .negatives = &contexts_.nodes[first_negative],
       .num_negatives = drawn,
       .negative_weight = static_cast<float>(options_.negatives) / static_cast<float>(drawn),
       .centre_grads = &centres_.grads[first_centre * width],
       .context_grads = &contexts_.grads[first_context * width],
       .negative_grads = &contexts_.grads[first_negative * width]});
}

void SkipGram::learn(std::span<const NodeId> walks, std::span<const std::uint64_t> seeds,
                     double progress) {
  const std::int64_t count = std::ssize(seeds);
  // A worker should have some tens of microseconds of work.
  const std::int64_t workers = std::clamp<std::int64_t>(std::ssize(walks) / 256, 1, num_threads());
  const auto find_all = [&](TaskQueue& queue) {
    while (const auto i = queue.next()) {
      find_gradients(*i, walks.subspan(*i * options_.length, options_.length),
                     RandomKey(~seeds[*i]));
    }
  };
  run_workers(count, find_all, workers);

  // No sum depends on how nodes are dealt into blocks, so there can be one for each worker.
  const std::array tables{&centres_, &contexts_};
  const std::array rows{count * centre_rows(options_), count * context_rows(options_)};
  const std::int64_t pairs_per_centre = std::min(options_.window + 1, options_.length - 1);
  std::array<cpu::AscendArgs, 2> args{};
  for (std::size_t t = 0; t < tables.size(); ++t) {
    args[t].width = width_of(options_);
    args[t].vectors = tables[t]->vectors.mutable_data<float>();
    args[t].squares = tables[t]->squares.mutable_data<float>();
    args[t].grads = tables[t]->grads.data();
    args[t].decay = static_cast<float>(kDecay * static_cast<double>(pairs_per_centre));
    args[t].rate = static_cast<float>(kRate * (1 - progress));
  }
  run_workers(workers, [&](TaskQueue& queue) {
    while (const auto block = queue.next()) {
      for (std::size_t t = 0; t < tables.size(); ++t) {
        move_block(*block, workers, std::span(tables[t]->nodes.data(), rows[t]),
                   tables[t]->last_link.data(), args[t]);
      }
    }
  });
}

MethodState SkipGram::state() const {
  return {{"centre_vectors", centres_.vectors},
          {"centre_squares", centres_.squares},
          {"context_vectors", contexts_.vectors},
          {"context_squares", contexts_.squares}};
}

Tensor SkipGram::take_vectors() {
  return add(std::exchange(centres_.vectors, {}), std::exchange(contexts_.vectors, {}))
      .narrow(1, 0, options_.dim)
      .contiguous();
}

}  // namespace nearhop
