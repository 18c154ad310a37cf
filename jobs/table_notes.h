// Internal: how a model's tables were read, kept in its notes so that new ones are read alike.
#pragma once

#include <nearhop/datasets/node_tables.h>

#include <map>

namespace nearhop {

using Notes = std::map<std::string, std::string>;

void add_table_notes(const NodeTables& tables, Notes& notes);

/// With the noted value for each option that `given` leaves out.
NodeTables with_table_notes(NodeTables given, const Notes& notes);

}  // namespace nearhop
