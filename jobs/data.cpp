#include <nearhop/datasets/data_kind.h>
#include <nearhop/datasets/split.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/jobs/data.h>

#include <cstring>

namespace nearhop {
namespace {

template <class Labelled>
Labelled with_fold(Labelled data, const DataOptions& options) {
  if (options.folds == 0) return data;
  require(data.y.defined(), "folds", "the data has no labels");
  require(options.split >= 0 && options.split < options.folds, "folds",
          "split must be from 0 to {}, found {}", options.folds - 1, options.split);
  Split fold = k_fold_splits(
      data.y,
      {.folds = options.folds, .validate = !options.no_test, .seed = options.seed})[options.split];
  if (options.no_test) std::swap(fold.val, fold.test);
  data.train = fold.train;
  data.val = fold.val;
  data.test = fold.test;
  data.num_splits = 0;
  return data;
}

// It guards against mistakes, and not against an adversary.
class Fingerprint {
 public:
  template <class... Parts>
  static std::uint64_t of(const Parts&... parts) {
    Fingerprint all;
    (all.add(parts), ...);
    return all.value_;
  }

 private:
  void add(std::string_view bytes) {
    std::uint64_t total = bytes.size();
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(total)) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, std::min(sizeof(word), bytes.size() - at));
      total += RandomKey(word).bits(at);
    }
    value_ = RandomKey(value_).bits(total);
  }
  void add(const Tensor& tensor) {
    add(tensor.defined() ? to_string(tensor.spec()) : "");
    if (!tensor.defined()) return;
    const Tensor values = tensor.to(Device{}).contiguous();
    add(std::string_view(static_cast<const char*>(values.matrix().data),
                         values.numel() * size_of(values.dtype())));
  }
  void add(const Graph& graph) {
    const Structure& csr = graph.structure();
    value_ = of(std::to_string(value_), std::to_string(graph.num_src()), csr.offsets(), csr.src(),
                graph.csr_weight(), graph.edge_order());
  }
  void add(const Triples& triples) {
    for (const Tensor& part : {triples.head, triples.relation, triples.tail}) add(part);
  }
  void add(const std::vector<std::string>& names) {
    for (const std::string& name : names) add(name);
  }

  std::uint64_t value_ = 0;
};

std::uint64_t hash(const Dataset& data) {
  return Fingerprint::of(data.graph, data.x.is_sparse() ? data.x.pattern() : Graph(),
                         data.x.values(), data.edge_attr, data.edge_type, data.y,
                         to_string(data.target), data.train, data.val, data.test);
}

std::uint64_t hash(const GraphCollection& data) {
  return Fingerprint::of(data.graph, data.x, data.edge_attr, data.offsets, data.y,
                         to_string(data.target), data.train, data.val, data.test);
}

std::uint64_t hash(const KnowledgeGraph& data) {
  return Fingerprint::of(data.entities, data.relations, data.train, data.val, data.test);
}

std::uint64_t hash(const Interactions& data) { return Fingerprint::of(data.train, data.test); }

}  // namespace

Data read_data(const std::filesystem::path& path, const DataOptions& options) {
  const DataKind kind = data_kind(path, options.tables);
  require(!options.no_test || options.folds > 0, "read_data", "no_test needs folds");
  // New data need not have the attributes that a model was trained without.
  const bool must_leave_out = !options.attributes && options.with_targets;
  require(!must_leave_out || kind == DataKind::kGraphs, path.string(),
          "only collections of graphs have attributes to leave out");
  const std::int64_t split = options.folds > 0 ? 0 : options.split;
  if (kind == DataKind::kNodes) {
    return with_fold(read_dataset(path, {.split = split,
                                         .seed = options.seed,
                                         .target = options.target,
                                         .with_targets = options.with_targets,
                                         .tables = options.tables}),
                     options);
  }
  if (kind == DataKind::kGraphs) {
    GraphCollection data = read_collection(path, {.split = split,
                                                  .seed = options.seed,
                                                  .target = options.target,
                                                  .attributes = options.attributes,
                                                  .with_targets = options.with_targets,
                                                  .labels = options.labels});
    require(!must_leave_out || data.left_out_attributes, path.string(),
            "there are no attributes to leave out; only TU's are, where it has labels as well");
    return with_fold(std::move(data), options);
  }
  require(options.split == 0 && options.folds == 0 && !options.target, path.string(),
          "{} have one split and no targets, so there is no split, fold or target to choose",
          to_string(kind));
  if (kind == DataKind::kTriples) return read_triples(path);
  return read_interactions(path);
}

std::string fingerprint(const Data& data) {
  return fmt::format("{:016x}", std::visit([](const auto& held) { return hash(held); }, data));
}

}  // namespace nearhop
