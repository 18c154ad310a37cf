#include <nearhop/datasets/line_reader.h>
#include <nearhop/jobs/pair_file.h>

#include <charconv>
#include <unordered_map>

namespace nearhop {
namespace {

class Column {
 public:
  Column(std::string name, std::int64_t count) : name_(std::move(name)), count_(count) {}
  /// Of `ids`, it takes those from `begin` up to `end`.
  Column(std::string name, const std::vector<std::string>& ids, std::size_t begin = 0,
         std::size_t end = -1)
      : name_(std::move(name)), ids_(&ids) {
    for (std::size_t i = begin; i < std::min(end, ids.size()); ++i) numbers_.emplace(ids[i], i);
  }

  const std::string& name() const { return name_; }
  Field field() const {
    return {name_, Tensor::of(values_), ids_ != nullptr ? *ids_ : std::vector<std::string>()};
  }

  void add(std::string_view text, const LineReader& lines) {
    if (ids_ != nullptr) {
      const auto found = numbers_.find(text);
      if (found == numbers_.end()) lines.fail("the {} {} is not in the data", name_, excerpt(text));
      values_.push_back(found->second);
      return;
    }
    std::int64_t number = -1;
    const char* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
    if (end != text.data() + text.size() || number < 0 || number >= count_)
      lines.fail("{} must be from 0 to {}, found {}", name_, count_ - 1, excerpt(text));
    values_.push_back(number);
  }

 private:
  std::string name_;
  std::int64_t count_ = 0;
  const std::vector<std::string>* ids_ = nullptr;
  std::unordered_map<std::string_view, std::int64_t> numbers_;
  std::vector<std::int64_t> values_;
};

std::vector<Column> columns_for(const Data& data, std::vector<std::string>& ids) {
  if (const auto* const facts = std::get_if<KnowledgeGraph>(&data))
    return {{"head", facts->entities}, {"relation", facts->relations}, {"tail", facts->entities}};
  if (const auto* const choices = std::get_if<Interactions>(&data))
    return {{"user", choices->num_users()}, {"item", choices->num_items()}};
  const auto& nodes = std::get<Dataset>(data);
  if (nodes.source == nullptr) return {{"src", nodes.num_nodes()}, {"dst", nodes.num_nodes()}};
  ids = ids_of(nodes);
  const std::size_t num_sources = nodes.source->ids.num_sources();
  return {{"src", ids, 0, num_sources},
          {"dst", ids, nodes.source->ids.is_bipartite() ? num_sources : 0}};
}

}  // namespace

Table read_pairs(const std::filesystem::path& path, const Data& data) {
  std::vector<std::string> ids;
  std::vector<Column> columns = columns_for(data, ids);
  std::vector<std::string_view> names(columns.size());
  std::ranges::transform(columns, names.begin(), &Column::name);
  LineReader lines(path);
  for (bool is_first = true; lines.next(); is_first = false) {
    const auto fields = lines.split("\t,");
    if (is_first && std::ranges::equal(fields, names)) continue;
    if (fields.size() != columns.size())
      lines.fail("expected {}; found {}", fmt::join(names, ", "), excerpt(lines.line()));
    for (std::size_t i = 0; i < fields.size(); ++i) columns[i].add(fields[i], lines);
  }
  Table table(columns.size());
  std::ranges::transform(columns, table.begin(), &Column::field);
  return table;
}

}  // namespace nearhop
