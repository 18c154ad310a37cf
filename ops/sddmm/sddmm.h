// A value for each edge from its two ends: out[e] = op(x_src[s], x_dst[d]), for e = s -> d.
#pragma once

#include <nearhop/graph/graph.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace nearhop {

/// kSrc and kDst copy the row of one end. The other tensor is then left undefined.
enum class EdgeOp : std::uint8_t { kDot, kAdd, kSub, kMul, kDiv, kSrc, kDst };

/// Reads "dot", "add", "sub", "mul", "div", "src" or "dst".
EdgeOp parse_edge_op(std::string_view name);

/// `x_src` is [num_src, ...] and `x_dst` is [num_dst, ...], with the same other axes. The result is
/// [edges, ...], in the graph's edge order. A dot product removes the last of the other axes:
/// [nodes, heads, width] gives [edges, heads]. The graph's weights play no part.
///
/// The two have one type, and 16-bit values are computed in float32. `dtype` is the result's, if
/// not theirs: float32 for 16-bit values, or the reverse.
///
/// Differentiable in both. Time is proportional to edges x width.
Tensor sddmm(const Graph& graph, const Tensor& x_src, const Tensor& x_dst, EdgeOp op = EdgeOp::kDot,
             std::optional<DType> dtype = {});

}  // namespace nearhop
