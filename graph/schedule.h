// The order in which kernels visit the rows of a graph.
//
// Visiting them community by community keeps the sources that they share in cache. Nothing is
// renumbered and no sum changes its order, so a schedule never changes a bit of any result.
#pragma once

#include <nearhop/graph/locality.h>
#include <nearhop/graph/structure.h>

namespace nearhop {

struct RowSchedule {
  /// Empty where the rows are best visited by number.
  Buffer<NodeId> order;
  Locality locality;
};

/// Remembered by the structure. Finding it costs as much as a few SpMMs on the CPU, where
/// it is found and kept whatever the structure's device.
const RowSchedule& row_schedule(const Structure& structure);

/// Tells a new structure in what order its nodes make communities, which it then follows from the
/// first call on. `order` is an int32 permutation on the CPU, and may have more nodes than it has
/// rows.
void suggest_schedule(const Structure& structure, const Tensor& order);

/// Notes that a kernel is about to gather `row_bytes` for each edge, and says whether to use
/// row_schedule(): only once features that outgrow the cache have been gathered repeatedly, so
/// that a graph which is used once never pays for it.
bool earns_schedule(const Structure& structure, std::int64_t row_bytes);

/// Of the rows in their own order. Remembered by the structure.
const Locality& natural_locality(const Structure& structure);

}  // namespace nearhop
