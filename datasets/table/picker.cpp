#include <nearhop/datasets/table/picker.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>

#include <array>
#include <charconv>

namespace nearhop::table {
namespace {

using Words = std::span<const std::string_view>;

template <class... Text>
constexpr auto words(const Text&... text) {
  return std::array{std::string_view(text)...};
}

// By priority. Nobody's first edge is one of the first two.
constexpr std::size_t kSurePairs = 2;
constexpr std::array kPairs{
    words("source", "target"), words("src", "dst"),        words("source", "destination"),
    words("src", "dest"),      words("source", "dest"),    words("src", "tgt"),
    words("node1", "node2"),   words("user", "item"),      words("origin", "destination"),
    words("origin", "dest"),   words("subject", "object"), words("head", "tail"),
    words("from", "to")};
constexpr auto kWeightNames = words("weight", "weights", "edgeweight");
constexpr auto kAmountNames = words("count", "value", "amount", "score", "rating", "timestamp");
constexpr auto kIdNames = words("id", "node", "vertex");
constexpr auto kLabelNames = words("label", "labels", "class", "target");

std::string squeezed(std::string_view name) {
  std::string word = lower_case(name);
  std::erase_if(word,
                [](char c) { return std::string_view(" _-.:").find(c) != std::string::npos; });
  return word;
}

// "FromNodeId" and "from_id" are both "from".
std::string stem(std::string_view name) {
  std::string word = squeezed(name);
  for (const std::string_view ending : {"id", "node"}) {
    if (word.size() > ending.size() && word.ends_with(ending))
      word.resize(word.size() - ending.size());
  }
  return word;
}

Position find_named(const Cells& header, Words names) {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(header, name, stem);
    if (found != header.end()) return found - header.begin();
  }
  return std::nullopt;
}

// The row numbers that pandas and R write.
bool is_index(const Cells& header, std::int64_t column) {
  return !header.empty() && ((column == 0 && header[0].empty()) || header[column] == "Unnamed: 0" ||
                             header[column] == "__index_level_0__");
}

// Hands out each column of one file at most once.
class Picker {
 public:
  Picker(const std::string& file, const Cells& header, std::int64_t width)
      : file_(file), header_(header), is_taken_(width) {}

  Position given(const std::string& text, std::string_view role) {
    if (text.empty()) return std::nullopt;
    Position column = find_given(header_, text);
    require<FileError>(!column || std::ranges::count(header_, header_[*column]) == 1, file_,
                       "several columns are named {}; give the {} by its position", excerpt(text),
                       role);
    if (const Position number = as_position(text); !column && number && *number >= 1)
      column = *number - 1;
    if (!column || *column >= std::ssize(is_taken_))
      fail<FileError>(file_, "it has no column {} for the {}; {}", excerpt(text), role, listing());
    require<FileError>(!is_taken_[*column], file_, "column {} was asked for twice", excerpt(text));
    return take(*column);
  }

  Position named(Words names) {
    const Position column = find_named(header_, names);
    if (!column || is_taken_[*column]) return std::nullopt;
    return take_named(*column);
  }

  // Among "source", "source_id" and "target_id", it is the one that ends as its partner can.
  Position named(std::string_view name, std::string_view partner) {
    for (const char* const ending : {"", "id", "node", "nodeid"}) {
      const auto find = [&](std::string_view word) {
        return std::ranges::find(header_, std::string(word) + ending, squeezed) - header_.begin();
      };
      const std::int64_t column = find(name);
      if (std::max(column, find(partner)) < std::ssize(header_) && !is_taken_[column])
        return take_named(column);
    }
    return named(std::span(&name, 1));
  }

  std::vector<std::int64_t> rest(bool with_index = false) const {
    std::vector<std::int64_t> columns;
    for (std::int64_t column = 0; column < std::ssize(is_taken_); ++column) {
      if (!is_taken_[column] && (with_index || !is_index(header_, column)))
        columns.push_back(column);
    }
    return columns;
  }

  std::int64_t take_one(const std::vector<std::int64_t>& columns, bool last,
                        std::string_view role) {
    if (columns.empty()) fail<FileError>(file_, "it has no column for the {}; {}", role, listing());
    return take(last ? columns.back() : columns.front());
  }

 private:
  std::int64_t take(std::int64_t column) {
    is_taken_[column] = true;
    return column;
  }

  std::int64_t take_named(std::int64_t column) {
    require<FileError>(std::ranges::count(header_, header_[column]) == 1, file_,
                       "several columns are named {}; choose one by its position",
                       excerpt(header_[column]));
    return take(column);
  }

  std::string listing() const {
    constexpr std::size_t kMostNames = 12;
    if (header_.empty())
      return fmt::format("it has {} columns, counted from 1, and no header", is_taken_.size());
    Cells names(std::min(header_.size(), kMostNames));
    std::transform(header_.begin(), header_.begin() + std::ssize(names), names.begin(), excerpt);
    return fmt::format("its columns, counted from 1, are {}{}", fmt::join(names, ", "),
                       header_.size() > kMostNames ? ", ..." : "");
  }

  const std::string& file_;
  const Cells& header_;
  std::vector<bool> is_taken_;
};

// The place in kPairs of the first pair that the header has.
std::optional<std::size_t> find_pair(const Cells& header) {
  Cells stems(header.size());
  std::ranges::transform(header, stems.begin(), stem);
  const auto has = [&](auto name) { return std::ranges::find(stems, name) != stems.end(); };
  const auto* const found =
      std::ranges::find_if(kPairs, [&](const auto& pair) { return has(pair[0]) && has(pair[1]); });
  return found != kPairs.end() ? std::optional<std::size_t>(found - kPairs.begin()) : std::nullopt;
}

Columns edge_columns(Picker& picker, const Cells& header, const InputOptions& options,
                     bool& was_guessed) {
  Position src = picker.given(options.source, "source (--source)");
  Position dst = picker.given(options.target, "target (--target)");
  Position weight;
  if (options.weight != "none") {
    weight = picker.given(options.weight, "weight (--weight)");
    if (!weight) weight = picker.named(kWeightNames);
  }
  const std::optional<std::size_t> pair = find_pair(header);
  was_guessed =
      (!src || !dst) && pair.value_or(kSurePairs) >= kSurePairs && picker.rest().size() > 2;
  if (pair) {
    const auto [from, to] = kPairs.at(*pair);
    was_guessed = was_guessed || (!src && std::ranges::count(header, from, stem) > 1) ||
                  (!dst && std::ranges::count(header, to, stem) > 1);
    if (!src) src = picker.named(from, to);
    if (!dst) dst = picker.named(to, from);
  }
  Columns columns;
  columns.first = src ? *src : picker.take_one(picker.rest(), false, "source (--source)");
  columns.second = dst ? *dst : picker.take_one(picker.rest(), false, "target (--target)");
  // The column of targets may have been left out of the export.
  was_guessed = was_guessed || (!dst && find_named(header, kAmountNames) == columns.second);
  if (weight) columns.numbers = {*weight};
  return columns;
}

Columns node_columns(Picker& picker, Kind kind, const InputOptions& options, const Cells& features,
                     bool& was_guessed) {
  Position id = picker.given(options.source, "id");
  Position label = picker.given(options.target, "label");
  Columns columns;
  for (const std::string& name : features) {
    if (const Position column = picker.given(name, "features")) columns.numbers.push_back(*column);
  }
  if (!id) id = picker.named(kIdNames);
  was_guessed = !id && picker.rest(true).size() > 2;
  if (!label && features.empty()) label = picker.named(kLabelNames);
  if (!features.empty()) kind = Kind::kFeatures;
  // A table of nodes that pandas wrote is keyed by its index, unless a column is named as the id.
  columns.first = id ? *id : picker.take_one(picker.rest(true), false, "id");
  was_guessed = was_guessed || (!label && picker.rest().size() > 1);
  if (!label && kind != Kind::kFeatures) label = picker.take_one(picker.rest(), true, "label");
  columns.second = label;
  if (kind != Kind::kLabels && features.empty()) columns.numbers = picker.rest();
  return columns;
}

}  // namespace

Position find_given(const Cells& header, const std::string& name) {
  auto found = std::ranges::find(header, name);
  if (found == header.end()) found = std::ranges::find(header, lower_case(name), lower_case);
  return found != header.end() ? Position(found - header.begin()) : std::nullopt;
}

Position as_position(const std::string& given) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), number);
  return error == std::errc{} && end == given.data() + given.size() ? Position(number)
                                                                    : std::nullopt;
}

Naming naming_by_words(Kind kind, const Cells& row) {
  if (kind == Kind::kEdges) {
    const std::optional<std::size_t> pair = find_pair(row);
    if (pair && *pair < kSurePairs) return Naming::kSure;
    const bool has_weight = find_named(row, kWeightNames).value_or(0) >= 2;
    return pair || has_weight ? Naming::kLikely : Naming::kNone;
  }
  const bool has_id = find_named(row, kIdNames).has_value();
  const bool has_label = find_named(row, kLabelNames).has_value();
  if (has_id && has_label) return Naming::kSure;
  return has_id || has_label ? Naming::kLikely : Naming::kNone;
}

Picked pick_columns(Kind kind, const InputOptions& options, const Cells& features,
                    const std::string& file, const Cells& header, std::int64_t width) {
  Picker picker(file, header, width);
  Picked picked;
  picked.columns = kind == Kind::kEdges
                       ? edge_columns(picker, header, options, picked.was_guessed)
                       : node_columns(picker, kind, options, features, picked.was_guessed);
  return picked;
}

}  // namespace nearhop::table
