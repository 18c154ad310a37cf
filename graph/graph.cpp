#include <nearhop/engine/check.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/graph.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sorting/sorting.h>
#include <nearhop/graph/transpose.h>
#include <nearhop/graph/validation.h>
#include <nearhop/graph/weights.h>

namespace nearhop {

// What the handles with one structure and one set of weights share, whatever their edge order.
struct Graph::Matrix {
  std::shared_ptr<const Structure> structure;
  Tensor weight;
  std::weak_ptr<const Matrix> transposed_from;  // weak, because that one remembers this one
  Memo memo;
};

// What the handles with one structure and one edge order share, whatever their weights.
struct Graph::Order {
  static std::shared_ptr<const Order> of(Tensor numbers) {
    if (!numbers.defined()) return nullptr;
    auto order = std::make_shared<Order>();
    order->numbers = std::move(numbers);
    return order;
  }

  Tensor numbers;
  Memo memo;
};

namespace {

// A copy that later edits by the caller cannot reach, in either direction.
template <class Reorder>
Tensor private_copy(const Tensor& values, const Tensor& order, Reorder reorder) {
  if (!values.defined()) return {};
  if (is_half(values.dtype())) return private_copy(values.to(DType::kFloat32), order, reorder);
  return order.defined() ? reorder(values, order) : values.clone();
}

}  // namespace

Graph::Graph()
    : Graph(std::make_shared<const Structure>(0, Tensor::zeros({{1}, DType::kInt64}),
                                              Tensor::empty({{0}, DType::kInt32}))) {}

Graph::Graph(std::shared_ptr<const Structure> structure, Tensor csr_weight, Tensor edge_order)
    : order_(Order::of(std::move(edge_order))) {
  // These are no op's operands, so a plan that is being recorded must compute them now.
  const Structure& edges = structure->local() != nullptr ? *structure->local() : *structure;
  for (const Tensor* const array :
       {&edges.offsets(), &edges.src(), &std::as_const(csr_weight), &this->edge_order()}) {
    array->matrix();
  }
  auto matrix = std::make_shared<Matrix>();
  matrix->structure = std::move(structure);
  matrix->weight = std::move(csr_weight);
  matrix_ = std::move(matrix);
}

Graph Graph::from_edges(const Tensor& src, const Tensor& dst, std::optional<NodeCounts> num_nodes,
                        const Tensor& weight) {
  constexpr std::string_view kWhere = "from_edges";
  const DType index = src.dtype() == dst.dtype() ? src.dtype() : DType::kInt64;
  const Tensor sources = index_vector(kWhere, "src", src).to(index);
  const Tensor destinations = index_vector(kWhere, "dst", dst).to(index);
  require(src.numel() == dst.numel(), kWhere, "src has {} entries, but dst has {}", src.numel(),
          dst.numel());
  require_same_device(kWhere, "dst", dst.device(), "src", src.device());
  check_constant_weight(kWhere, weight, src.numel(), src.device());
  const NodeCounts limit = num_nodes.value_or(kMaxNodes);
  check_node_counts(kWhere, limit);
  std::optional<SortedEdges> sorted;
  if (num_nodes && src.device().is_cpu()) {
    sorted = cpu::sort_if_in_range(sources, destinations, limit);
  }
  if (!sorted) {
    const std::int64_t named = std::max(check_nodes(kWhere, "src", sources, limit.num_src),
                                        check_nodes(kWhere, "dst", destinations, limit.num_dst));
    sorted = sort_edges(sources, destinations, num_nodes.value_or(named));
  }
  return Graph(sorted->structure, private_copy(weight, sorted->order, permute), sorted->order);
}

Graph Graph::from_csr(const Tensor& offsets, const Tensor& src, std::int64_t num_src,
                      const Tensor& weight) {
  constexpr std::string_view kWhere = "from_csr";
  const Tensor given = index_vector(kWhere, "src", src);
  const Tensor begin = checked_offsets(kWhere, offsets, given.numel(), "edges");
  const NodeCounts counts(num_src, begin.numel() - 1);
  check_node_counts(kWhere, counts);
  check_nodes(kWhere, "src", given, num_src);
  require_same_device(kWhere, "offsets", offsets.device(), "src", src.device());
  check_constant_weight(kWhere, weight, given.numel(), src.device());
  const Tensor sources = given.dtype() == DType::kInt32 ? given.clone() : given.to(DType::kInt32);
  const auto [structure, order] =
      src.device().is_cpu() && has_sorted_rows(begin, sources)
          ? SortedEdges{std::make_shared<const Structure>(num_src, begin, sources), {}}
          : sort_edges(sources, expand_offsets(begin), counts);
  return Graph(structure, private_copy(weight, order, permute), order);
}

const std::shared_ptr<const Structure>& Graph::shared_structure() const {
  return matrix_->structure;
}
const Tensor& Graph::csr_weight() const { return matrix_->weight; }
const Memo& Graph::memo() const { return matrix_->memo; }
const Memo& Graph::order_memo() const {
  return order_ != nullptr ? order_->memo : structure().memo();
}
bool Graph::is_weighted() const { return csr_weight().defined(); }
bool Graph::is_symmetric() const {
  return transpose_of(shared_structure()).structure == shared_structure();
}

EdgeList Graph::edges() const {
  check_whole("edges", structure());
  return {private_copy(structure().src(), edge_order(), unpermute),
          unpermute(expand_offsets(structure().offsets()), edge_order())};
}

Tensor Graph::weight() const { return private_copy(csr_weight(), edge_order(), unpermute); }

Tensor Graph::in_degrees() const { return row_lengths(structure().offsets()); }

const Tensor& Graph::edge_order() const {
  static const Tensor identity;
  return order_ != nullptr ? order_->numbers : identity;
}

const Tensor& Graph::edge_positions() const {
  if (order_ == nullptr) return edge_order();
  return order_->memo.get("inverse", [&] { return inverse_of(order_->numbers); });
}

Graph Graph::in_order(std::shared_ptr<const Order> order) const {
  Graph result = *this;
  result.order_ = std::move(order);
  return result;
}

Graph Graph::sorted() const { return in_order({}); }

Graph Graph::with_weight(const Tensor& weight) const {
  check_constant_weight("with_weight", weight, num_edges(), device());
  return Graph(shared_structure(), private_copy(weight, edge_order(), permute)).in_order(order_);
}

Graph Graph::unweighted() const {
  if (!is_weighted()) return *this;
  return memo().get("unweighted", [&] { return Graph(shared_structure()); }).in_order(order_);
}

Graph Graph::to(DType dtype) const {
  dtype = weight_type(dtype);
  if (!is_weighted() || csr_weight().dtype() == dtype) return *this;
  require(is_floating(dtype), "to", "a graph's weights must stay floating, found {}", dtype);
  const auto convert = [&] { return Graph(shared_structure(), csr_weight().to(dtype)); };
  return memo().get("converted", static_cast<int>(dtype), convert).in_order(order_);
}

Graph Graph::to(Device device) const {
  if (device == this->device()) return *this;
  const auto moved = [&](const Tensor& values) {
    return values.defined() ? values.to(device) : values;
  };
  return Graph(structure().to(device), moved(csr_weight()), moved(edge_order()));
}

Graph Graph::local() const {
  if (!is_part()) return *this;
  const auto unwrap = [&] { return Graph(structure().local(), csr_weight()); };
  return memo().get("local", unwrap).in_order(order_);
}

Graph Graph::as_part_like(const Graph& part) const {
  return part.is_part() ? as_part(part.structure().halo(), part.structure().is_reversed()) : *this;
}

Graph Graph::as_part(std::shared_ptr<const Halo> halo, bool is_reversed) const {
  const Graph part(
      std::make_shared<const Structure>(shared_structure(), std::move(halo), is_reversed),
      csr_weight());
  // What is derived from a part is derived from this graph, which may have it already.
  part.memo().get("local", [&] { return sorted(); });
  return part.in_order(order_);
}

Graph Graph::transposed() const {
  if (is_part())
    return local().transposed().as_part(structure().halo(), !structure().is_reversed());
  const SortedEdges reverse = transpose_of(shared_structure());
  const auto transpose_weights = [&] {
    auto matrix = std::make_shared<Matrix>();
    matrix->structure = reverse.structure;
    if (is_weighted()) matrix->weight = permute(csr_weight(), reverse.order);
    matrix->transposed_from = matrix_;
    return matrix;
  };
  const auto renumber = [&] {
    // Edges that came sorted by source are numbered by their reverses: in the transpose's CSR
    // order.
    const bool cancels = reverse.structure == shared_structure() && reverse.order.defined() &&
                         order_->numbers.matrix().data == reverse.order.matrix().data;
    return cancels ? nullptr : Order::of(permute(order_->numbers, reverse.order));
  };
  Graph result = in_order(order_ != nullptr ? order_->memo.get("transposed", renumber)
                                            : Order::of(reverse.order));
  result.matrix_ = matrix_->transposed_from.lock();
  if (result.matrix_ == nullptr) result.matrix_ = memo().get("transposed", transpose_weights);
  return result;
}

}  // namespace nearhop
