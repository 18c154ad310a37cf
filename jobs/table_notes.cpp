#include <nearhop/jobs/table_notes.h>

#include <array>
#include <sstream>

namespace nearhop {
namespace {

constexpr const char* kDirected = "directed";
constexpr const char* kBipartite = "bipartite";
constexpr const char* kFeatureColumns = "feature_columns";
// The unit separator, which no heading holds.
constexpr char kAfterColumn = '\x1F';

template <class Tables>
auto columns_of(Tables& tables) {
  return std::array{std::pair{"source_column", &tables.edges.source},
                    std::pair{"target_column", &tables.edges.target},
                    std::pair{"weight_column", &tables.edges.weight},
                    std::pair{"id_column", &tables.id_column}};
}

}  // namespace

void add_table_notes(const NodeTables& tables, Notes& notes) {
  for (const auto& [note, column] : columns_of(tables)) {
    if (!column->empty()) notes[note] = *column;
  }
  if (const std::optional<bool> directed = tables.edges.directed)
    notes[kDirected] = *directed ? "true" : "false";
  if (tables.edges.bipartite) notes[kBipartite] = "true";
  for (const std::string& column : tables.feature_columns)
    notes[kFeatureColumns] += column + kAfterColumn;
}

NodeTables with_table_notes(NodeTables given, const Notes& notes) {
  for (const auto& [note, column] : columns_of(given)) {
    if (column->empty() && notes.contains(note)) *column = notes.at(note);
  }
  if (!given.edges.directed && notes.contains(kDirected))
    given.edges.directed = notes.at(kDirected) == "true";
  given.edges.bipartite = given.edges.bipartite || notes.contains(kBipartite);
  if (given.feature_columns.empty() && notes.contains(kFeatureColumns)) {
    std::istringstream columns(notes.at(kFeatureColumns));
    for (std::string column; std::getline(columns, column, kAfterColumn);)
      given.feature_columns.push_back(column);
  }
  return given;
}

}  // namespace nearhop
