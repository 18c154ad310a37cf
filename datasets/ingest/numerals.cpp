#include <nearhop/datasets/decimal.h>
#include <nearhop/datasets/ingest/numerals.h>
#include <nearhop/engine/parallel.h>

namespace nearhop {
namespace {

constexpr std::int64_t kNumeralBytes = 8;
constexpr std::uint32_t kNoNumeral = ~0U;
constexpr PairKeys kNumeralKeys;

std::uint32_t numeral_value(std::string_view id) {
  if (id.empty() || std::ssize(id) > kNumeralBytes) return kNoNumeral;
  const std::uint64_t word = decimal::word_at(std::to_address(id.begin())) << (64 - 8 * id.size());
  const bool is_numeral = decimal::others_in(word) == 0 && (id[0] != '0' || id.size() == 1);
  return is_numeral ? decimal::value_of(word) : kNoNumeral;
}

char* write_numeral(std::uint32_t value, char* text) {
  return std::to_chars(text, text + kNumeralBytes, value).ptr;
}

Ids numerals_in_use(const Buffer<NodeId>& node_of) {
  const std::int64_t count = std::ranges::count(node_of, 1);
  const auto memory = std::make_shared<Buffer<std::int64_t>>(2 * count + 2);
  const std::span offsets(memory->data(), count + 1);
  char* const text = reinterpret_cast<char*>(memory->data() + count + 1);
  offsets[0] = 0;
  for (NodeId value = 0, node = 0; value < node_of.size(); ++value) {
    if (node_of[value] == 0) continue;
    offsets[node + 1] = write_numeral(value, text + offsets[node]) - text;
    node_of[value] = node++;
  }
  return {offsets, text, std::nullopt, memory};
}

}  // namespace

template <class Pair>
std::optional<std::uint32_t> add_numerals(const EdgeBatch& batch, Pair* rows) {
  if (!batch.src_nodes.empty()) return std::nullopt;
  std::uint32_t largest = 0;
  const auto sources = batch.src;
  const auto targets = batch.dst;
  for (std::size_t row = 0; row < sources.size(); ++row) {
    const std::uint32_t src = numeral_value(sources[row]);
    const std::uint32_t dst = numeral_value(targets[row]);
    if (src == kNoNumeral || dst == kNoNumeral) return std::nullopt;
    largest = std::max({largest, src, dst});
    rows[row] = {kNumeralKeys.key(src, dst), Pair::kIsWeighted ? batch.weight[row] : 1};
  }
  return largest;
}

template <class Pair>
void move_numerals(std::span<Pair> rows, IdTable& table) {
  const Buffer<char> text(2 * kNumeralBytes * std::ssize(rows) + kIdPadding);
  std::vector<std::string_view> src;
  std::vector<std::string_view> dst;
  std::vector<float> weight;
  for (char* next = text.data(); const Pair row : rows) {
    char* const middle = write_numeral(kNumeralKeys.src(row.key()), next);
    src.emplace_back(next, middle);
    next = write_numeral(kNumeralKeys.dst(row.key()), middle);
    dst.emplace_back(middle, next);
    weight.push_back(row.weight());
  }
  table.add({.src = src, .dst = dst, .weight = weight}, rows.data());
}

template <class Pair>
NumberedIds number_numerals(const std::vector<std::span<Pair>>& batches, std::uint32_t largest) {
  Buffer<NodeId> node_of(std::int64_t{largest} + 1);
  std::ranges::fill(node_of, 0);
  // Only the first sight of a value writes, so threads seldom take cache lines from each other.
  const auto mark = [is_used = node_of.data()](std::uint32_t value) {
    const std::atomic_ref flag(is_used[value]);
    if (flag.load(std::memory_order_relaxed) == 0) flag.store(1, std::memory_order_relaxed);
  };
  parallel_for(std::ssize(batches), 4, [&](std::int64_t begin, std::int64_t end) {
    for (const auto& batch : std::span(batches).subspan(begin, end - begin)) {
      for (const Pair row : batch) {
        mark(kNumeralKeys.src(row.key()));
        mark(kNumeralKeys.dst(row.key()));
      }
    }
  });
  Ids ids = numerals_in_use(node_of);
  return {std::move(ids), std::move(node_of)};
}

template std::optional<std::uint32_t> add_numerals(const EdgeBatch&, PlainPair*);
template std::optional<std::uint32_t> add_numerals(const EdgeBatch&, WeightedPair*);
template void move_numerals(std::span<PlainPair>, IdTable&);
template void move_numerals(std::span<WeightedPair>, IdTable&);
template NumberedIds number_numerals(const std::vector<std::span<PlainPair>>&, std::uint32_t);
template NumberedIds number_numerals(const std::vector<std::span<WeightedPair>>&, std::uint32_t);

}  // namespace nearhop
