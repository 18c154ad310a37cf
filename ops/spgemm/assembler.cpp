#include <nearhop/ops/spgemm/assembler.h>

#include <atomic>
#include <cmath>
#include <numeric>

namespace nearhop {
namespace {

template <class T>
class Assembler {
 public:
  Assembler(const Context& context, const Workload& work, const AssemblyOptions& options,
            const MakeRowSource<T>& make_source)
      : context_(context),
        work_(work),
        options_(options),
        make_source_(make_source),
        budget_({.where = options.where,
                 .memory_limit = options.memory_limit,
                 .num_rows = work.num_rows(),
                 .entry_bytes = options.has_weights ? kSrcBytes + kWeightBytes : kSrcBytes,
                 .most_entries = kStagedCopies * options.most_entries}),
        workers_(work.num_workers()) {}

  Graph run() {
    if (!budget_.allows(options_.most_entries)) require_room(options_.least_entries());
    offsets_ = Tensor::empty({{work_.num_rows() + 1}, DType::kInt64});
    const bool is_staged = options_.method == Assembly::kStageThenJoin && stage_then_join();
    if (!is_staged) count_then_fill();
    return Graph(std::make_shared<const Structure>(options_.num_src, offsets_, src_), weight_);
  }

 private:
  static constexpr std::int64_t kSrcBytes = sizeof(NodeId);
  static constexpr std::int64_t kWeightBytes = sizeof(T);
  static constexpr std::int64_t kStagedCopies = 2;

  struct Worker {
    std::unique_ptr<RowSource<T>> source;
    EntryScratch<T> stage;
  };

  // The rows of one task.
  struct Piece {
    Entries<T> entries() const { return {src.data(), weight.data()}; }

    Buffer<NodeId> src;
    Buffer<T> weight;
  };

  void count_then_fill() {
    auto* const offsets = offsets_.mutable_data<std::int64_t>();
    const auto count = [&](Worker& worker, std::int64_t /*task*/, RowRange rows) {
      worker.source->count(rows, offsets + rows.begin + 1);
      return std::reduce(offsets + rows.begin + 1, offsets + rows.end + 1);
    };
    require_room(measure_tasks(1, count));
    const Entries<T> out = allocate(offsets);
    for_each_task([&](Worker& worker, std::int64_t /*task*/, RowRange rows) {
      // The last rows must not write beyond themselves, into those of another task.
      std::int64_t tail = rows.end;
      while (tail > rows.begin && offsets[tail] + kRowSlack > offsets[rows.end]) --tail;
      worker.source->write({rows.begin, tail}, out + offsets[rows.begin]);
      worker.source->write_exactly({tail, rows.end}, out + offsets[tail]);
    });
  }

  // Returns false, and leaves nothing allocated, if there is no room to stage.
  bool stage_then_join() {
    if (!budget_.allows(kStagedCopies * options_.most_entries) &&
        !budget_.allows(kStagedCopies * std::llround(estimate_entries()))) {
      return false;
    }
    auto* const offsets = offsets_.mutable_data<std::int64_t>();
    const bool has_weights = options_.has_weights;
    // A lone task's rows can wait in the stage.
    const bool is_lone = work_.num_tasks() == 1;
    std::vector<Piece> pieces(is_lone ? 0 : work_.num_tasks());
    const auto stage = [&](Worker& worker, std::int64_t task, RowRange rows) {
      const std::int64_t size =
          worker.source->make(rows, has_weights, worker.stage, offsets + rows.begin + 1);
      if (is_lone) return size;
      pieces[task] = {context_.scratch<NodeId>(size), context_.scratch<T>(has_weights ? size : 0)};
      worker.stage.reserve(size, has_weights).copy_to(pieces[task].entries(), size);
      return size;
    };
    if (!budget_.allows(kStagedCopies * measure_tasks(kStagedCopies, stage))) return false;
    const Entries<T> out = allocate(offsets);
    if (is_lone) {
      worker(0).stage.reserve(src_.numel(), has_weights).copy_to(out, src_.numel());
      return true;
    }
    for_each_task([&](Worker& /*worker*/, std::int64_t task, RowRange rows) {
      pieces[task].entries().copy_to(out + offsets[rows.begin], pieces[task].src.size());
    });
    return true;
  }

  Worker& worker(int index) {
    std::optional<Worker>& slot = workers_[index];
    if (!slot) slot = Worker{make_source_(), EntryScratch<T>(context_)};
    return *slot;
  }

  template <class Body>
  void for_each_task(const Body& body) {
    const auto drain = [&](TaskQueue& queue) {
      while (const auto task = queue.next()) body(worker(queue.worker()), *task, work_.task(*task));
    };
    run_workers(work_.num_tasks(), std::cref(drain), work_.num_workers());
  }

  // Sums the entries that `measure` finds in each task, until that many copies would not fit.
  template <class Measure>
  std::int64_t measure_tasks(std::int64_t copies, const Measure& measure) {
    std::atomic<std::int64_t> entries = 0;
    for_each_task([&](Worker& worker, std::int64_t task, RowRange rows) {
      if (budget_.allows(copies * entries)) entries += measure(worker, task, rows);
    });
    return entries;
  }

  void require_room(std::int64_t at_least) {
    if (!budget_.allows(at_least)) budget_.refuse(at_least, estimate_entries());
  }

  // From the entries per unit of work in a few rows, which are drawn in proportion to their work.
  double estimate_entries() {
    const std::int64_t samples = std::min<std::int64_t>(work_.total(), 64);
    if (samples == 0) return 0;
    const double stride = static_cast<double>(work_.total()) / static_cast<double>(samples);
    double estimate = 0;
    std::int64_t size = 0;
    for (std::int64_t i = 0, previous = -1; i < samples; ++i) {
      const auto unit = static_cast<std::int64_t>((static_cast<double>(i) + 0.5) * stride);
      const std::int64_t dst = work_.row_at(unit);
      if (std::exchange(previous, dst) != dst) worker(0).source->count({dst, dst + 1}, &size);
      estimate += stride * static_cast<double>(size) / static_cast<double>(work_.of(dst));
    }
    return std::min(estimate, static_cast<double>(options_.most_entries));
  }

  // Turns the rows' sizes into their offsets.
  Entries<T> allocate(std::int64_t* offsets) {
    offsets[0] = 0;
    std::inclusive_scan(offsets, offsets + offsets_.numel(), offsets);
    const Shape shape{offsets[work_.num_rows()]};
    src_ = Tensor::empty({shape, DType::kInt32});
    if (options_.has_weights) weight_ = Tensor::empty({shape, dtype_of<T>()});
    return {src_.mutable_data<NodeId>(), weight_.mutable_data<T>()};
  }

  const Context& context_;
  const Workload& work_;
  const AssemblyOptions& options_;
  const MakeRowSource<T>& make_source_;
  Budget budget_;
  std::vector<std::optional<Worker>> workers_;
  Tensor offsets_;
  Tensor src_;
  Tensor weight_;
};

}  // namespace

template <class T>
Graph assemble(const Context& context, const Workload& work, const AssemblyOptions& options,
               const MakeRowSource<T>& make_source) {
  return Assembler<T>(context, work, options, make_source).run();
}

template Graph assemble(const Context&, const Workload&, const AssemblyOptions&,
                        const MakeRowSource<float>&);
template Graph assemble(const Context&, const Workload&, const AssemblyOptions&,
                        const MakeRowSource<double>&);

}  // namespace nearhop
