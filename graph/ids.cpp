#include <nearhop/engine/check.h>
#include <nearhop/graph/ids.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <vector>

namespace nearhop {
namespace {

// For ids that are in order already. `write` puts a node's id at a place, and returns its end.
template <class Write>
Ids table_of(std::int64_t count, std::int64_t most_bytes, std::optional<std::int64_t> first_target,
             const Write& write) {
  require(count >= 0 && count <= kMaxNodes, "Ids", "expected 0 to {} ids, found {}", kMaxNodes,
          count);
  const auto memory =
      std::make_shared<Buffer<std::int64_t>>(count + 1 + ceil_div(most_bytes + 1, 8));
  const std::span offsets(memory->data(), count + 1);
  char* const text = reinterpret_cast<char*>(memory->data() + count + 1);
  offsets[0] = 0;
  for (std::int64_t node = 0; node < count; ++node) {
    offsets[node + 1] = write(node, text + offsets[node]) - text;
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
  const std::int64_t longest = std::ssize(std::to_string(first + count));
  // Ten in a row differ only in their last digit.
  std::array<char, 16> digits{};
  std::int64_t length = 0;
  const auto write = [&](std::int64_t node, char* text) {
    const auto number = static_cast<std::uint32_t>(first + node);
    if (node == 0 || number % 10 == 0)
      length = std::to_chars(digits.begin(), digits.end(), number).ptr - digits.begin();
    std::memcpy(text, digits.data(), digits.size());
    text[length - 1] = static_cast<char>('0' + number % 10);
    return text + length;
  };
  return table_of(count, std::max(count, 0L) * longest + std::ssize(digits), {}, write);
}

Ids Ids::of(std::span<const std::string_view> ids) {
  std::vector sorted(ids.begin(), ids.end());
  const auto precedes = [](auto a, auto b) { return id_precedes(a, b); };
  if (!std::ranges::is_sorted(sorted, precedes)) std::ranges::sort(sorted, precedes);
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
  std::int64_t bytes = 0;
  for (const std::string_view id : sorted) bytes += std::ssize(id);
  return table_of(std::ssize(sorted), bytes, {}, [&](std::int64_t node, char* text) {
    return std::ranges::copy(sorted[node], text).out;
  });
}

Ids Ids::bipartite(const Ids& sources, const Ids& targets) {
  require(!sources.is_bipartite() && !targets.is_bipartite(), "Ids::bipartite",
          "each side must be a table of one side");
  return table_of(sources.size() + targets.size(), sources.text_bytes() + targets.text_bytes(),
                  sources.size(), [&](std::int64_t node, char* text) {
                    const std::string_view id =
                        node < sources.size() ? sources[node] : targets[node - sources.size()];
                    return std::ranges::copy(id, text).out;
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
