// Tells which reader a path is for.
#pragma once

#include <nearhop/datasets/node_tables.h>

#include <cstdint>
#include <filesystem>
#include <string>

namespace nearhop {

enum class DataKind : std::uint8_t {
  kNodes,         ///< read_dataset()
  kGraphs,        ///< read_collection()
  kTriples,       ///< read_triples()
  kInteractions,  ///< read_interactions()
};

/// "nodes", "graphs", "triples" or "interactions".
std::string to_string(DataKind kind);

/// Goes by the names of files and arrays. What fits no other reader is taken for an edge list.
DataKind data_kind(const std::filesystem::path& path);
/// As above, but options that only one graph has a use for make any other kind an error.
DataKind data_kind(const std::filesystem::path& path, const NodeTables& tables);

}  // namespace nearhop
