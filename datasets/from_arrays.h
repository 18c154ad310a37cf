// Data from arrays in memory, which are named, checked and completed as those of an .npz file are.
#pragma once

#include <nearhop/datasets/collection.h>
#include <nearhop/datasets/dataset.h>
#include <nearhop/datasets/npz.h>

namespace nearhop {

/// The arrays are on the CPU, and are copied. A `graph` takes the place of those that list edges.
/// Throws InvalidArgument, naming the array.
Dataset make_dataset(const NpzArrays& arrays, const ReadOptions& options = {},
                     const std::optional<Graph>& graph = {});
GraphCollection make_collection(const NpzArrays& arrays, const CollectionOptions& options = {},
                                const std::optional<Graph>& graph = {});

}  // namespace nearhop
