#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/jobs/fingerprint.h>

#include <cstring>

namespace nearhop {
namespace {

std::uint64_t hash_bytes(std::string_view bytes) {
  std::uint64_t total = bytes.size();
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(total)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(sizeof(word), bytes.size() - at));
    total += RandomKey(word).bits(at);
  }
  return total;
}

// The rows of a tensor as bytes. Those of an undefined one are empty.
class RowBytes {
 public:
  explicit RowBytes(const Tensor& tensor) {
    if (!tensor.defined()) return;
    values_ = tensor.to(Device{}).contiguous();
    first_ = static_cast<const char*>(values_.matrix().data);
    bytes_ = values_.cols() * static_cast<std::int64_t>(size_of(values_.dtype()));
  }

  std::string_view operator()(std::int64_t row, std::int64_t count = 1) const {
    return {first_ + row * bytes_, first_ + (row + count) * bytes_};
  }

 private:
  Tensor values_;
  const char* first_ = nullptr;
  std::int64_t bytes_ = 0;
};

class Fingerprint {
 public:
  template <class... Parts>
  static std::uint64_t of(const Parts&... parts) {
    Fingerprint all;
    (all.add(parts), ...);
    return all.value_;
  }

 private:
  void add(std::uint64_t number) { value_ = RandomKey(value_).bits(number); }
  void add(std::string_view bytes) { add(hash_bytes(bytes)); }
  void add(const Tensor& tensor) {
    add(tensor.defined() ? to_string(tensor.spec()) : "");
    if (tensor.defined()) add(RowBytes(tensor)(0, tensor.rows()));
  }
  void add(const Graph& graph) {
    const Structure& csr = graph.structure();
    add(of(graph.num_src(), csr.offsets(), csr.src(), graph.csr_weight(), graph.edge_order()));
  }
  void add(const Triples& triples) { add(of(triples.head, triples.relation, triples.tail)); }
  void add(const std::vector<std::string>& names) {
    for (const std::string& name : names) add(name);
  }

  std::uint64_t value_ = 0;
};

// A sum over the nodes, and for each over its edges, so that those of parts add up to the whole's.
std::uint64_t hash_of(const Dataset& data) {
  const Graph graph = data.graph.local().to(Device{});
  const CsrView csr(graph.structure());
  const EdgeNumbers edge_number(graph);
  const NodeId* const nodes =
      data.graph.is_part() ? halo_of(data.graph).nodes().data<NodeId>() : nullptr;
  const auto in_whole = [=](std::int64_t node) { return nodes != nullptr ? nodes[node] : node; };
  const RowBytes weight(graph.csr_weight());
  const RowBytes edge_attr(data.edge_attr);
  const RowBytes edge_type(data.edge_type);

  const Graph pattern = data.x.is_sparse() ? data.x.pattern().to(Device{}) : Graph();
  const CsrView entries(pattern.structure());
  const RowBytes columns(pattern.structure().src());
  const RowBytes x(data.x.values());
  const auto features = [&](std::int64_t node) {
    if (!data.x.is_sparse()) return hash_bytes(x(node));
    const std::int64_t first = entries.offsets[node];
    return Fingerprint::of(columns(first, entries.degree(node)), x(first, entries.degree(node)));
  };
  const std::array own{RowBytes(data.y), RowBytes(data.train), RowBytes(data.val),
                       RowBytes(data.test)};
  const std::uint64_t kind =
      Fingerprint::of(to_string(data.target), data.x.defined() ? data.x.cols() : 0);

  const auto hash_nodes = [&](std::int64_t begin, std::int64_t end) {
    std::uint64_t total = 0;
    for (std::int64_t node = begin; node < end; ++node) {
      std::uint64_t edges = 0;
      for (std::int64_t e = csr.offsets[node]; e < csr.offsets[node + 1]; ++e) {
        edges += Fingerprint::of(in_whole(csr.src[e]), weight(e), edge_attr(edge_number[e]),
                                 edge_type(edge_number[e]));
      }
      total += Fingerprint::of(kind, in_whole(node), edges, features(node), own[0](node),
                               own[1](node), own[2](node), own[3](node));
    }
    return total;
  };
  return parallel_reduce(csr.num_dst, grain_for(csr.typical_degree()), std::uint64_t{0},
                         hash_nodes);
}

std::uint64_t hash_of(const GraphCollection& data) {
  return Fingerprint::of(data.graph, data.x, data.edge_attr, data.offsets, data.y,
                         to_string(data.target), data.train, data.val, data.test);
}

std::uint64_t hash_of(const KnowledgeGraph& data) {
  return Fingerprint::of(data.entities, data.relations, data.train, data.val, data.test);
}

std::uint64_t hash_of(const Interactions& data) { return Fingerprint::of(data.train, data.test); }

std::string as_digits(std::uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace

std::string fingerprint(const Data& data) {
  return as_digits(std::visit([](const auto& held) { return hash_of(held); }, data));
}

std::string fingerprint(const Ranks& ranks, const Data& data) {
  const auto* const nodes = std::get_if<Dataset>(&data);
  if (nodes == nullptr || !nodes->graph.is_part()) return fingerprint(data);
  std::uint64_t total = 0;
  for (const std::string& part : ranks.all_gather(fingerprint(data)))
    total += std::stoull(part, nullptr, 16);
  return as_digits(total);
}

std::string fingerprint(const Module& model) {
  std::uint64_t hash = 0;
  for (const auto& [name, tensor] : model.state_dict())
    hash = Fingerprint::of(hash, name, tensor.detach());
  return as_digits(hash);
}

void require_same_contents(const Ranks& ranks, const std::filesystem::path& path,
                           const std::string& own) {
  const std::vector<std::string> all = ranks.all_gather(own);
  const auto other =
      std::ranges::find_if(all, [&](const std::string& one) { return one != all[0]; });
  require<FileError>(other == all.end(), path.string(),
                     "rank {} found other contents there than rank 0; give all ranks one copy",
                     other - all.begin());
}

}  // namespace nearhop
