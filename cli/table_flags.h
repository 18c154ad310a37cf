// The flags with which `train`, `predict` and `info` take a user's own edge files and tables.
#pragma once

#include <nearhop/datasets/dataset.h>

#include "command.h"

namespace nearhop::cli {

/// DATA, which may be several files of edges, the input flags, and those of the tables of nodes.
/// Given `kind`, there are labels too, and --target also takes the name of a kind of target.
void add_data(CLI::App& app, const std::string& help, std::string& data, NodeTables& tables,
              std::optional<TargetKind>* kind);

/// --partition, for a command that divides a graph among ranks.
void add_partition_flag(CLI::App& app, std::string& path);

/// Throws if one of `outputs`, or the rejects file, would replace a file that is read.
void require_apart_from_data(const std::vector<std::filesystem::path>& outputs,
                             const std::string& data, const NodeTables& tables);

/// Prints the assumptions of a dataset that was read from tables.
void print_assumptions(const Dataset* data);

}  // namespace nearhop::cli
