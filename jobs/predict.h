// A trained model's results for data, in the data's own terms.
#pragma once

#include <nearhop/engine/budget.h>
#include <nearhop/jobs/data.h>
#include <nearhop/jobs/table.h>
#include <nearhop/models/model.h>

namespace nearhop {

class Ranks;

struct PredictOptions {
  /// With it, the model runs through run_within().
  std::optional<MemoryBudget> budget{};
  /// For a link model: a text file of the pairs or triples to score. Without it, the result is each
  /// node's vector.
  std::filesystem::path pairs{};
  /// If given, the result has only this rank's portion of the rows. That of a part (see
  /// jobs/read_part.h) has the part's own nodes in any case.
  const Ranks* ranks = nullptr;
  /// Of the activations, as for an Autocast. The results are float32 even so.
  DType precision = DType::kFloat32;
  /// Holds one graph's node features in int8, unless they are smaller as they are. If the data is
  /// moved in, its own features are freed before the model runs.
  bool int8_features = false;
};

/// With these, read_data() makes features as it did for training, and reads no targets or splits.
DataOptions data_options_for(const Model& model, const NodeTables& tables = {});

/// For a built-in model in evaluation mode, on any device. docs/cli.md lists the fields. Throws
/// InvalidArgument if the data is not of the kind or the sizes that the model was made for.
Table predict(const Model& model, Data data, const PredictOptions& options = {});

}  // namespace nearhop
