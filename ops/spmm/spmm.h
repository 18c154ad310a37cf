// Aggregation over a graph: out[d] = reduce of message(x[s], weight[e]), over the edges e = s -> d.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/ops/epilogue/epilogue.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace nearhop {

enum class Reduce : std::uint8_t { kSum, kMean, kMax, kMin };
inline constexpr std::array<std::string_view, 4> kReduceNames{"sum", "mean", "max", "min"};

Reduce parse_reduce(std::string_view name);

/// What an edge sends: x times its weight, their sum, x alone, or its weight alone.
enum class Message : std::uint8_t { kMul, kAdd, kSrc, kEdge };

/// Reads "mul", "add", "src" or "edge".
Message parse_message(std::string_view name);

/// Overrides of choices that spmm() makes from the degree, the width and the size of the caches.
/// They change its speed, and never a bit of its result. Only x times one weight per edge uses
/// them. A GPU has no source blocks, and ignores them all when weights come with the call.
struct SpmmTuning {
  /// Columns per pass over the graph. The width or more makes one pass.
  std::optional<std::int64_t> feature_tile{};
  /// Sources per block. The number of sources or more makes one block.
  std::optional<std::int64_t> source_block{};
  /// Whether to follow the graph's row schedule, even at the first call.
  std::optional<bool> schedule{};
};

struct SpmmOptions {
  /// In the graph's edge order, in place of the graph's own. For an x of [num_src, heads, width] it
  /// is [edges], [edges, heads] or [edges, heads, width]; axes of extent 1 may follow. It has x's
  /// type, except that float32 goes with a 16-bit type.
  Tensor weight{};
  Message message = Message::kMul;
  Reduce reduce = Reduce::kSum;
  Epilogue epilogue{};
  SpmmTuning tuning{};
  /// The result's type, if not that of x: float32 for a 16-bit x, or the reverse.
  std::optional<DType> dtype{};
};

/// `x` is [num_src, ...], and the result is [num_dst, ...]. With Message::kEdge `x` is left
/// undefined, and the result has the other axes of the weight.
///
/// A node with no edges gets 0 under every reducer. A mean divides by the number of edges. NaN
/// propagates. Among tied extremes, the edge from the lowest-numbered source gets the gradient.
/// Differentiable in x, the weight and the epilogue's tensors.
///
/// float16 and bfloat16 are reduced in float32, with the graph's own weights in float32 too, and
/// rounded once, after the epilogue. For int8 see quantize.h.
///
/// Time is proportional to edges x width. Nothing of that size is ever stored.
Tensor spmm(const Graph& graph, const Tensor& x, SpmmOptions options = {});

}  // namespace nearhop
