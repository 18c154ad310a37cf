// Which classes a classifier takes for which.
#pragma once

#include <nearhop/jobs/data.h>
#include <nearhop/jobs/objective.h>
#include <nearhop/jobs/ranks/ranks.h>
#include <nearhop/models/model.h>

#include <optional>

namespace nearhop {

struct Confusion {
  /// The test set, or without one the validation set, or else the training set.
  Part part = Part::kTest;
  std::vector<std::string> classes{};
  /// Classes beyond those, which share a last row and column.
  std::int64_t num_others = 0;
  /// By true class, and then by predicted class.
  std::vector<std::vector<std::int64_t>> counts{};
};

/// For at most `max_classes`, the commonest. Nothing unless the model gives each node or graph one
/// class. `data` is as predict() takes it, but with its targets and splits. For a part of the
/// data of `ranks` it is collective, and counts all the parts.
std::optional<Confusion> confusion_of(const Model& model, const Data& data,
                                      std::int64_t max_classes, const Ranks& ranks = alone());

}  // namespace nearhop
