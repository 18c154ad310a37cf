// What a report shows of an embedding of any size, gathered in one pass and a few megabytes.
#pragma once

#include <nearhop/jobs/embed/embed.h>

#include <array>
#include <string>
#include <vector>

namespace nearhop {

struct MappedNode {
  std::string id;
  Side side = Side::kSource;
  std::int64_t degree = 0;
  /// In the unit square, from map_in_plane().
  std::array<double, 2> place{};
};

struct Overview {
  static constexpr std::int64_t kHubs = 10;

  /// Entry 0 counts the nodes of degree 0, and entry i those from 2^(i - 1) to 2^i - 1.
  std::vector<std::int64_t> degree_counts{};
  /// By falling degree: the greatest hubs, and up to 2,000 other nodes that have edges. Those are
  /// chosen by the hashes of their ids, and so are mostly the same from one graph to the next.
  std::vector<MappedNode> sample{};
};

Overview overview_of(const EmbeddingSource& embedding, const DegreeSource& degrees);

}  // namespace nearhop
