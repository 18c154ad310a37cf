#include <nearhop/datasets/folder.h>
#include <nearhop/datasets/triples.h>

#include <array>
#include <bit>
#include <cctype>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace nearhop {
namespace {

// Numbers ids as they first appear.
class NameNumbers {
 public:
  explicit NameNumbers(std::vector<std::string>& ids) : ids_(ids) {}

  std::int64_t operator()(std::string_view id) {
    const auto [entry, is_new] = numbers_.try_emplace(std::string(id), std::ssize(ids_));
    if (is_new) ids_.emplace_back(id);
    return entry->second;
  }

 private:
  std::vector<std::string>& ids_;
  std::unordered_map<std::string, std::int64_t> numbers_;
};

// The column that a header calls the relation.
std::optional<std::int64_t> relation_column(std::span<const std::string_view> fields) {
  const auto names_it = [](std::string_view field) {
    const std::string name = lower_case(field);
    return name == "relation" || name == "predicate";
  };
  const auto found = std::ranges::find_if(fields, names_it);
  return found != fields.end() ? std::optional(found - fields.begin()) : std::nullopt;
}

using Fact = std::array<std::int64_t, 3>;

std::vector<Fact> sorted_facts(const Triples& triples) {
  std::vector<Fact> facts(triples.size());
  for (std::int64_t i = 0; i < triples.size(); ++i) {
    facts[i] = {triples.head.data<std::int64_t>()[i], triples.relation.data<std::int64_t>()[i],
                triples.tail.data<std::int64_t>()[i]};
  }
  std::ranges::sort(facts);
  return facts;
}

// None may be among the sorted facts of `training`.
Triples read_facts(LineReader lines, NameNumbers& entity, NameNumbers& relation,
                   std::span<const Fact> training) {
  bool is_first = true;
  std::array<std::vector<std::int64_t>, 3> columns;
  while (lines.next()) {
    // Ids may hold commas and semicolons, so those separate only where nothing else does.
    auto fields = lines.split("\t");
    const bool is_plain =
        lines.line().find('\t') != std::string_view::npos ||
        (fields.size() == 3 && !fields[0].ends_with(',') && !fields[0].ends_with(';'));
    if (lines.line().starts_with('#') && lines.line().find('\t') == std::string_view::npos)
      continue;
    if (!is_plain) fields = lines.split(";,");
    while (!fields.empty() && fields.back().empty()) fields = fields.first(fields.size() - 1);
    if (fields.empty()) continue;
    if (!is_text(lines.line())) lines.fail("it is not UTF-8; save the file in that encoding");
    if (fields.size() != 3 || fields[0].empty() || fields[1].empty()) {
      lines.fail("expected head, relation and tail, separated by tabs; found {}",
                 excerpt(lines.line()));
    }
    if (const auto column =
            std::exchange(is_first, false) ? relation_column(fields) : std::nullopt) {
      if (*column != 1) lines.fail("the columns must be head, relation and tail, in that order");
      continue;
    }
    const Fact fact{entity(fields[0]), relation(fields[1]), entity(fields[2])};
    if (std::ranges::binary_search(training, fact))
      lines.fail("the fact {} is in the training set too", excerpt(lines.line()));
    for (std::size_t i = 0; i < fact.size(); ++i) columns[i].push_back(fact[i]);
  }
  require<FileError>(!columns[0].empty(), lines.name(), "it lists no facts");
  return {Tensor::of(columns[0]), Tensor::of(columns[1]), Tensor::of(columns[2])};
}

// Some tools write head, tail, relation. Then the "relations" are mostly entities, and outnumber
// the ids of another column.
void check_order_of_columns(const std::string& name, const KnowledgeGraph& data) {
  const auto distinct = [](const Tensor& ids) {
    const auto* const id = ids.data<std::int64_t>();
    return std::ssize(std::unordered_set(id, id + ids.numel()));
  };
  if (data.num_relations() <= std::min(distinct(data.train.head), distinct(data.train.tail)))
    return;
  const std::unordered_set<std::string_view> entities(data.entities.begin(), data.entities.end());
  const auto shared = std::ranges::count_if(
      data.relations, [&](const std::string& id) { return entities.contains(id); });
  // Numbers as ids may be shared by chance.
  const bool has_words = std::ranges::any_of(data.relations, [](const std::string& id) {
    return id.find_first_not_of("0123456789") != std::string::npos;
  });
  require<FileError>(!has_words || 2 * shared <= data.num_relations(), name,
                     "its second column holds entities; expected head, relation and tail, in that "
                     "order");
}

std::optional<std::string> find_set(const Folder& folder,
                                    std::initializer_list<std::string> stems) {
  for (const std::string& stem : stems) {
    for (const char* extension : {".txt", ".tsv", ".csv"}) {
      if (folder.contains(stem + extension)) return stem + extension;
    }
  }
  return std::nullopt;
}

Tensor joined(const Tensor& first, const Tensor& second) {
  Tensor both = Tensor::empty({{first.numel() + second.numel()}, first.dtype()}, first.device());
  both.narrow(0, 0, first.numel()).copy_from(first);
  both.narrow(0, first.numel(), second.numel()).copy_from(second);
  return both;
}

}  // namespace

bool holds_triples(const std::filesystem::path& folder) {
  return find_set(Folder(folder), {"train"}).has_value();
}

KnowledgeGraph read_triples(const std::filesystem::path& folder) {
  const Folder files(folder);
  require<FileError>(find_set(files, {"train"}).has_value(), files.path(),
                     "expected train.txt, train.tsv or train.csv in it");
  KnowledgeGraph data;
  NameNumbers entity(data.entities);
  NameNumbers relation(data.relations);
  std::vector<Fact> training;
  const auto read_set = [&](std::initializer_list<std::string> stems) {
    if (const auto name = find_set(files, stems)) {
      return read_facts(files.open(*name), entity, relation, training);
    }
    const Tensor none = Tensor::empty({{0}, DType::kInt64});
    return Triples{none, none, none};
  };
  data.train = read_set({"train"});
  check_order_of_columns(files.path() + ": train", data);
  training = sorted_facts(data.train);
  data.val = read_set({"valid", "val", "dev"});
  data.test = read_set({"test"});
  return data;
}

Dataset training_graph(const KnowledgeGraph& data, bool inverses) {
  Triples facts = data.train;
  if (inverses) {
    std::vector<std::int64_t> types = facts.relation.to_vector<std::int64_t>();
    for (std::int64_t& type : types) type += data.num_relations();
    facts = {joined(facts.head, facts.tail), joined(facts.relation, Tensor::of(types)),
             joined(facts.tail, facts.head)};
  }
  Dataset result;
  result.graph = Graph::from_edges(facts.head, facts.tail, data.num_entities());
  result.edge_type = facts.relation;
  result.num_edge_types = data.num_relations() * (inverses ? 2 : 1);
  return result;
}

}  // namespace nearhop
