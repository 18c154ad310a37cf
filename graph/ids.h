// The ids that a user's own files give to the nodes of a graph.
//
// An id is opaque text: "007" is not "7". Nodes are numbered by id, shorter ids first and then by
// their bytes. So "2" comes before "10", and no number depends on the order of the input.
#pragma once

#include <nearhop/graph/structure.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace nearhop {

/// In a bipartite table the sources come first, and the same text on the two sides names two nodes.
/// In any other, every node counts as a source.
enum class Side : std::uint8_t { kSource, kTarget };

/// The order of the ids on one side.
constexpr bool id_precedes(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

/// XXH3-64 of the text, with the side as its seed. It is the same on every machine and in every
/// release, so random numbers that are drawn from it follow a node from one graph to the next.
std::uint64_t hash_id(std::string_view id, Side side = Side::kSource);

/// An immutable, sorted table, in memory or mapped: a cheap handle that threads may share.
class Ids {
 public:
  /// No ids.
  Ids() = default;

  /// `first`, `first` + 1, ... in decimal, for formats that number their nodes.
  static Ids numbered(std::int64_t count, std::int64_t first = 0);
  /// Those of a list in any order, each once.
  static Ids of(std::span<const std::string_view> ids);
  /// Two tables that are not bipartite, as the sides of one that is.
  static Ids bipartite(const Ids& sources, const Ids& targets);

  /// Trusts its arguments, and does not copy them. Node i is text[offsets[i]] up to
  /// text[offsets[i + 1]], and `owner` is held for as long as they are in use.
  Ids(std::span<const std::int64_t> offsets, const char* text,
      std::optional<std::int64_t> first_target, std::shared_ptr<const void> owner);

  std::int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  /// Valid for as long as any handle to the table lives.
  std::string_view operator[](std::int64_t node) const {
    return {text_ + offsets_[node], text_ + offsets_[node + 1]};
  }
  /// The length of all the ids together.
  std::int64_t text_bytes() const { return empty() ? 0 : offsets_[size_] - offsets_[0]; }

  bool is_bipartite() const { return first_target_.has_value(); }
  /// The nodes below this number are sources.
  std::int64_t num_sources() const { return first_target_.value_or(size_); }
  Side side(std::int64_t node) const {
    return node < num_sources() ? Side::kSource : Side::kTarget;
  }
  std::uint64_t hash(std::int64_t node) const { return hash_id((*this)[node], side(node)); }

  /// A binary search.
  std::optional<NodeId> find(std::string_view id, Side side = Side::kSource) const;

  /// The nodes from `begin` up to `end`, numbered from 0, with their sides. Shares the memory.
  Ids slice(std::int64_t begin, std::int64_t end) const;

  bool operator==(const Ids& other) const;

 private:
  std::int64_t size_ = 0;
  const std::int64_t* offsets_ = nullptr;
  const char* text_ = nullptr;
  std::optional<std::int64_t> first_target_;
  std::shared_ptr<const void> owner_;
};

}  // namespace nearhop
