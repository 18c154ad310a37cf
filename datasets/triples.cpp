#include <nearhop/datasets/folder.h>
#include <nearhop/datasets/growing.h>
#include <nearhop/datasets/triples.h>
#include <nearhop/graph/permutation.h>

#include <array>
#include <unordered_set>
#include <utility>

namespace nearhop {
namespace {

// Numbers ids as they first appear, in an open-addressed table.
class Names {
 public:
  explicit Names(std::vector<std::string>& ids) : ids_(ids) {}

  std::int64_t number(std::string_view id) {
    if (4 * ids_.size() >= slots_.size()) {
      slots_.assign(std::max<std::size_t>(4 * slots_.size(), 64), kFree);
      for (std::size_t i = 0; i < ids_.size(); ++i) slot_of(ids_[i]) = static_cast<NodeId>(i);
    }
    NodeId& slot = slot_of(id);
    if (slot != kFree) return slot;
    require(std::ssize(ids_) < kMaxNodes, "triples", "there may be at most {} ids", kMaxNodes);
    slot = static_cast<NodeId>(ids_.size());
    ids_.emplace_back(id);
    return slot;
  }

 private:
  static constexpr NodeId kFree = -1;

  NodeId& slot_of(std::string_view id) {
    for (std::uint64_t at = hash_id(id);; ++at) {
      NodeId& slot = slots_[at & (slots_.size() - 1)];
      if (slot == kFree || ids_[slot] == id) return slot;
    }
  }

  std::vector<std::string>& ids_;
  std::vector<NodeId> slots_;
};

using Fact = std::array<std::int64_t, 3>;

// The column that a header calls the relation.
std::optional<std::int64_t> relation_column(std::span<const std::string_view> fields) {
  const auto names_it = [](std::string_view field) {
    const std::string name = lower_case(field);
    return name == "relation" || name == "predicate";
  };
  const auto found = std::ranges::find_if(fields, names_it);
  return found != fields.end() ? std::optional(found - fields.begin()) : std::nullopt;
}

// Ids may hold spaces, commas and semicolons. Without tabs, the first line says which separate.
std::span<const std::string_view> split_fact(LineReader& lines, std::optional<bool>& uses_spaces) {
  const auto fields = lines.split("\t");
  if (lines.separator() == '\t') return fields;
  if (fields.size() != 3 || fields[0].ends_with(',') || fields[0].ends_with(';')) {
    uses_spaces = uses_spaces.value_or(false);
    return lines.split(";,");
  }
  if (uses_spaces) return *uses_spaces ? fields : lines.split(";,");
  if (lines.split(";,").size() == 3 && lines.separator() != ' ') {
    lines.fail("{} has three fields between spaces, and three between '{}'; separate them by tabs",
               excerpt(lines.line()), lines.separator());
  }
  uses_spaces = true;
  return lines.split("");
}

// Finds a fact among the edges from its tail to its head.
class TrainingFacts {
 public:
  TrainingFacts(const Triples& facts, std::int64_t num_entities)
      : graph_(Graph::from_edges(facts.tail, facts.head, num_entities)),
        csr_(graph_.structure()),
        relations_(permute(facts.relation, graph_.edge_order())) {}

  bool contains(const Fact& fact) const {
    const auto [head, relation, tail] = fact;
    if (head >= csr_.num_dst) return false;
    const auto joining = std::ranges::equal_range(csr_.row(head), tail);
    const auto* const first = relations_.data<std::int64_t>() + (joining.data() - csr_.src);
    return std::count(first, first + joining.size(), relation) > 0;
  }

 private:
  Graph graph_;
  CsrView csr_;
  Tensor relations_;
};

// None may be among those for `training`, if that is given.
Triples read_facts(LineReader lines, Names& entities, Names& relations,
                   const TrainingFacts* training) {
  bool is_first = true;
  std::optional<bool> uses_spaces;
  if (lines.name().ends_with(".csv") || lines.name().ends_with(".csv.gz")) uses_spaces = false;
  std::array<Growing<std::int64_t>, 3> columns;
  while (lines.next()) {
    if (lines.line().starts_with('#') && lines.line().find('\t') == std::string_view::npos)
      continue;
    auto fields = split_fact(lines, uses_spaces);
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
    const Fact fact{entities.number(fields[0]), relations.number(fields[1]),
                    entities.number(fields[2])};
    if (training != nullptr && training->contains(fact))
      lines.fail("the fact {} is in the training set too", excerpt(lines.line()));
    for (std::size_t i = 0; i < fact.size(); ++i) columns[i].push_back(fact[i]);
  }
  require<FileError>(columns[0].size() > 0, lines.name(), "it lists no facts");
  return {columns[0].tensor(), columns[1].tensor(), columns[2].tensor()};
}

// Some tools write head, tail, relation. Then the "relations" are mostly entities, and outnumber
// the ids of another column.
void check_order_of_columns(const std::string& name, const KnowledgeGraph& data) {
  const auto distinct = [&](const Tensor& ids) {
    std::vector<char> is_seen(data.num_entities());
    for (const std::int64_t id : std::span(ids.data<std::int64_t>(), ids.numel())) is_seen[id] = 1;
    return std::ranges::count(is_seen, 1);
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
  Names entities(data.entities);
  Names relations(data.relations);
  std::optional<TrainingFacts> training;
  const auto read_set = [&](std::initializer_list<std::string> stems) {
    if (const auto name = find_set(files, stems)) {
      if (data.train.head.defined() && !training) training.emplace(data.train, data.num_entities());
      return read_facts(files.open(*name), entities, relations, training ? &*training : nullptr);
    }
    const Tensor none = Tensor::empty({{0}, DType::kInt64});
    return Triples{none, none, none};
  };
  data.train = read_set({"train"});
  check_order_of_columns(files.path() + ": train", data);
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
