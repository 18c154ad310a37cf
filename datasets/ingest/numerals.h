// Internal: ids that are small whole numbers, which need no hash table and no sort.
//
// A numeral has up to eight digits and no leading zero, so numerals sort as their values do. Each
// one's value serves as its provisional number.
#pragma once

#include <nearhop/datasets/ingest/id_table.h>

namespace nearhop {

struct NumberedIds {
  Ids ids;
  /// By provisional number.
  Buffer<NodeId> node_of;
};

/// As IdTable::add(), and returns the largest value. Returns nothing if any id is no numeral.
template <class Pair>
std::optional<std::uint32_t> add_numerals(const EdgeBatch& batch, Pair* rows);

/// Gives such rows the table's numbers instead.
template <class Pair>
void move_numerals(std::span<Pair> rows, IdTable& table);

/// If all rows are such. It takes four bytes for each value up to the largest.
template <class Pair>
NumberedIds number_numerals(const std::vector<std::span<Pair>>& batches, std::uint32_t largest);

}  // namespace nearhop
