#include <nearhop/engine/check.h>
#include <nearhop/engine/resident.h>
#include <nearhop/jobs/embed/workspace.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/halo/halo.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kGpuBlockRows = 256 << 10;

Tensor apply(const Product& product, const Graph& block, Tensor y, Tensor input) {
  const Graph scaled =
      product.scale == 1 ? block
                         : Graph(block.shared_structure(), mul(block.csr_weight(), product.scale));
  SpmmOptions options{.epilogue = {.addend = std::move(input)}};
  // A row schedule pays for itself after about six products, and no matrix here has more. A part
  // has had one from its partition.
  if (!block.is_part()) options.tuning.schedule = false;
  return spmm_of_part(scaled, std::move(y), std::move(options));
}

}  // namespace

Workspace::Workspace(std::string name, const InputGraph& graph, std::int64_t dim, Device device,
                     Layout layout, ScratchFolder* scratch, BuildProgress progress)
    : name_(std::move(name)),
      graph_(&graph),
      shape_{graph.num_own(), dim},
      device_(device),
      layout_(std::move(layout)),
      progress_(std::move(progress)),
      edges_(graph.matrix()),
      journal_(scratch, shape_) {
  if (!device_.is_cpu()) layout_.workers = 1;
}

const SparseMatrix& Workspace::reversed_edges() {
  if (!graph_->size().directed) return edges_;
  if (!reversed_edges_) reversed_edges_ = edges_.transposed(layout_);
  return *reversed_edges_;
}

SparseMatrix Workspace::reweighted(const SparseMatrix& matrix,
                                   const SparseMatrix::Reweight& reweight,
                                   std::optional<float> loop_weight) const {
  SparseMatrix result = matrix.reweighted(layout_, reweight, loop_weight);
  return device_.is_cpu() ? std::move(result) : result.to(device_);
}

std::vector<double> Workspace::with_ghosts(std::vector<double> numbers) const {
  const Graph& part = graph_->held().graph;
  if (!part.is_part()) return numbers;
  return halo_of(part).extended(Tensor::of(numbers)).to_vector<double>();
}

double Workspace::total(const std::vector<double>& numbers) const {
  return graph_->ranks().all_reduce(std::accumulate(numbers.begin(), numbers.end(), 0.0));
}

Tensor Workspace::agreed(const Tensor& decomposition) const {
  return graph_->ranks().broadcast(decomposition).to(device_);
}

std::int64_t Workspace::block_rows() const {
  return device_.is_cpu() ? kDenseBlockRows : kGpuBlockRows;
}

void Workspace::for_each_range(const std::function<void(std::int64_t, std::int64_t)>& body) const {
  const std::int64_t rows = block_rows();
  for_each_block(ceil_div(shape_.rows(), rows), layout_.workers, [&](std::int64_t block) {
    body(block * rows, std::min(shape_.rows(), (block + 1) * rows));
  });
}

TallMatrix Workspace::place_for_result(const TallMatrix& input) const {
  if (input.defined() && input.may_overwrite()) return input.alias();
  if (!layout_.in_files()) return TallMatrix(Tensor::empty({shape_}, device_));
  return TallMatrix::create(layout_.folder / matrix_file_name(name_, journal_.step()), shape_,
                            layout_.slice_cols);
}

void Workspace::report(double fraction) const {
  if (progress_) progress_(fmt::format("{}, step {}", name_, journal_.step()), fraction);
}

TallMatrix Workspace::generate(const OfRange& rows) {
  return journal_.matrix_step(layout_, device_, [&] {
    report(0);
    TallMatrix result = place_for_result({});
    for_each_range(
        [&](std::int64_t begin, std::int64_t end) { result.write(begin, 0, rows(begin, end)); });
    return result;
  });
}

TallMatrix Workspace::map(TallMatrix x, const OfBlock& rows) {
  return journal_.matrix_step(layout_, device_, [&] {
    report(0);
    const TallMatrix input = std::move(x);
    TallMatrix result = place_for_result(input);
    for_each_range([&](std::int64_t begin, std::int64_t end) {
      result.write(begin, 0, rows(begin, input.rows(begin, end)));
    });
    return result;
  });
}

// A group of blocks is one thread's sum. Groups are added in order, a wave of them at a time.
Tensor Workspace::sum(const TallMatrix& x, const OfBlock& term) {
  return journal_.tensor_step([&] {
    report(0);
    const std::int64_t rows = block_rows();
    const std::int64_t group_rows =
        rows * std::clamp<std::int64_t>(shape_.rows() / rows / 64, 1, 16);
    const std::int64_t wave_rows = group_rows * kSumsPerWorker * layout_.workers;
    const auto add_to = [](Tensor& total, Tensor part) {
      total = total.defined() ? add(std::move(total), std::move(part)) : std::move(part);
    };
    Tensor total;
    for (std::int64_t wave = 0; wave < shape_.rows(); wave += wave_rows) {
      std::vector<Tensor> sums(ceil_div(std::min(wave_rows, shape_.rows() - wave), group_rows));
      for_each_block(std::ssize(sums), layout_.workers, [&](std::int64_t group) {
        const std::int64_t first = wave + group * group_rows;
        const std::int64_t last = std::min(shape_.rows(), first + group_rows);
        for (std::int64_t begin = first; begin < last; begin += rows) {
          const Tensor part = term(begin, x.rows(begin, std::min(last, begin + rows)));
          add_to(sums[group], part.to(Device{}).to(DType::kFloat64));
        }
      });
      for (Tensor& part : sums) add_to(total, std::move(part));
    }
    // A rank without nodes adds zeros of the right shape.
    if (!total.defined()) total = term(0, x.rows(0, 0)).to(Device{}).to(DType::kFloat64);
    return graph_->ranks().all_reduce(total);
  });
}

TallMatrix Workspace::multiply(TallMatrix x, const std::vector<Product>& chain) {
  return journal_.matrix_step(layout_, device_, [&] {
    if (!layout_.in_files()) return multiply_in_memory(std::move(x), chain);
    trimmed_resident_bytes();
    TallMatrix result = multiply_in_slices(TallMatrix(std::move(x)), chain);
    release_cached_memory();
    return result;
  });
}

TallMatrix Workspace::multiply_in_memory(TallMatrix x, const std::vector<Product>& chain) const {
  Tensor y = std::exchange(x, {}).values();
  const Tensor input = std::ranges::any_of(chain, &Product::adds_input) ? y : Tensor();
  for (std::size_t i = 0; i < chain.size(); ++i) {
    report(static_cast<double>(i) / static_cast<double>(chain.size()));
    chain[i].matrix->for_each(layout_, [&](std::int64_t /*first_row*/, const Graph& whole) {
      y = apply(chain[i], whole, std::move(y), chain[i].adds_input ? input : Tensor());
    });
  }
  return TallMatrix(std::move(y));
}

// A slice goes through the whole chain between two buffers, and only the last product is written.
// That may be over the input, since a block's own rows of it are read before they are written.
TallMatrix Workspace::multiply_in_slices(const TallMatrix& x,
                                         const std::vector<Product>& chain) const {
  TallMatrix result = place_for_result(x);
  const std::int64_t num_nodes = shape_.rows();
  const Tensor buffers = Tensor::empty(
      {{std::min<std::int64_t>(std::ssize(chain), 2), num_nodes * layout_.slice_cols}});
  for (std::int64_t col = 0; col < shape_.cols(); col += layout_.slice_cols) {
    report(static_cast<double>(col) / static_cast<double>(shape_.cols()));
    const std::int64_t width = std::min(layout_.slice_cols, shape_.cols() - col);
    const auto slice = [&](std::size_t index) {
      const std::int64_t first = static_cast<std::int64_t>(index % 2) * buffers.cols();
      return buffers.view({buffers.numel()})
          .narrow(0, first, num_nodes * width)
          .view({num_nodes, width});
    };
    for_each_range([&, first = slice(0)](std::int64_t begin, std::int64_t end) {
      x.read(begin, col, first.narrow(0, begin, end - begin));
    });
    for (std::size_t i = 0; i < chain.size(); ++i) {
      const bool is_last = i + 1 == chain.size();
      const Tensor y = slice(i);
      const TallMatrix next = is_last ? result : TallMatrix(slice(i + 1));
      chain[i].matrix->for_each(layout_, [&](std::int64_t first_row, const Graph& block) {
        Tensor input;
        if (chain[i].adds_input) {
          input = Tensor::empty({{block.num_dst(), width}});
          x.read(first_row, col, input);
        }
        next.write(first_row, is_last ? col : 0, apply(chain[i], block, y, std::move(input)));
      });
    }
  }
  return result;
}

}  // namespace nearhop
