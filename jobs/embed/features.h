// Internal: the node features of the embedding methods that take them.
#pragma once

#include <nearhop/datasets/node_tables.h>
#include <nearhop/graph/features.h>
#include <nearhop/jobs/embed/method.h>

namespace nearhop {

inline constexpr MethodParameter kFeaturesParameter{
    "features", "A table of id and numbers, or a dataset", MethodParameter::Kind::kFile};

/// If the method takes features and is given none, it gets those that its input holds.
MethodSettings with_features_of(const InputPaths& inputs, MethodSettings settings);

/// A row for each of `ids`, from `tables.features`: a table keyed by id, or an .npz or OGB dataset,
/// whose ids are its nodes' numbers. Throws FileError if an id has none.
Features read_features_of(const Ids& ids, const NodeTables& tables);

}  // namespace nearhop
