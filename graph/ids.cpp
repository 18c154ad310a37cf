#include <nearhop/engine/check.h>
#include <nearhop/graph/ids.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <vector>

namespace nearhop {
namespace {

// Copies `count` ids that are in order already.
template <class IdOf>
Ids table_of(std::int64_t count, std::int64_t most_bytes, std::optional<std::int64_t> first_target,
             const IdOf& id_of) {
  require(count >= 0 && count <= kMaxNodes, "Ids", "expected 0 to {} ids, found {}", kMaxNodes,
          count);
  const auto memory =
      std::make_shared<Buffer<std::int64_t>>(count + 1 + ceil_div(most_bytes + 1, 8));
  const std::span offsets(memory->data(), count + 1);
  char* const text = reinterpret_cast<char*>(memory->data() + count + 1);
  offsets[0] = 0;
  for (std::int64_t node = 0; node < count; ++node) {
    offsets[node + 1] = std::ranges::copy(id_of(node), text + offsets[node]).out - text;
  }
  return {offsets, text, first_target, memory};
}

}  // namespace

std::uint64_t hash_id(std::string_view id, Side side) {
  return XXH3_64bits_withSeed(id.data(), id.size(), static_cast<std::uint64_t>(side));
}

Ids::Ids(std::span<const std::int64_t> offsets, const char* text,
         std::optional<std::int64_t> first_target, std::shared_ptr<const void> owner)
    : size_(std::ssize(offsets) - 1),
      offsets_(offsets.data()),
      text_(text),
      first_target_(first_target),
      owner_(std::move(owner)) {}

Ids Ids::numbered(std::int64_t count, std::int64_t first) {
  require(count <= kMaxNodes && first >= 0 && first <= kMaxNodes, "Ids::numbered",
          "count and first must be from 0 to {}, found {} and {}", kMaxNodes, count, first);
  char digits[20];
  const auto decimal = [&](std::int64_t node) {
    return std::string_view(digits, std::to_chars(digits, std::end(digits), first + node).ptr);
  };
  return table_of(count, std::max(count, 0L) * std::ssize(decimal(count)), {}, decimal);
}

Ids Ids::of(std::span<const std::string_view> ids) {
  std::vector sorted(ids.begin(), ids.end());
  std::ranges::sort(sorted, id_precedes);
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
  std::int64_t bytes = 0;
  for (const std::string_view id : sorted) bytes += std::ssize(id);
  return table_of(std::ssize(sorted), bytes, {}, [&](std::int64_t node) { return sorted[node]; });
}

Ids Ids::bipartite(const Ids& sources, const Ids& targets) {
  require(!sources.is_bipartite() && !targets.is_bipartite(), "Ids::bipartite",
          "each side must be a table of one side");
  return table_of(sources.size() + targets.size(), sources.text_bytes() + targets.text_bytes(),
                  sources.size(), [&](std::int64_t node) {
                    return node < sources.size() ? sources[node] : targets[node - sources.size()];
                  });
}

std::optional<NodeId> Ids::find(std::string_view id, Side side) const {
  const std::int64_t end = side == Side::kSource ? num_sources() : size_;
  std::int64_t low = side == Side::kSource ? 0 : num_sources();
  for (std::int64_t high = end; low < high;) {
    const std::int64_t middle = (low + high) / 2;
    if (id_precedes((*this)[middle], id)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low == end || (*this)[low] != id) return std::nullopt;
  return static_cast<NodeId>(low);
}

Ids Ids::slice(std::int64_t begin, std::int64_t end) const {
  require(begin >= 0 && begin <= end && end <= size_, "Ids::slice",
          "expected a range within 0 to {}, found {} to {}", size_, begin, end);
  Ids result = *this;
  result.size_ = end - begin;
  result.offsets_ += begin;
  if (first_target_) result.first_target_ = std::clamp(*first_target_, begin, end) - begin;
  return result;
}

bool Ids::operator==(const Ids& other) const {
  if (size_ != other.size_ || first_target_ != other.first_target_) return false;
  for (std::int64_t node = 0; node < size_; ++node) {
    if ((*this)[node] != other[node]) return false;
  }
  return true;
}

}  // namespace nearhop
