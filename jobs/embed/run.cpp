#include <nearhop/datasets/embedding/shards.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/embed/align.h>
#include <nearhop/jobs/embed/features.h>
#include <nearhop/jobs/embed/run.h>
#include <nearhop/jobs/embed/steps.h>
#include <nearhop/jobs/embed/together.h>

#include <cmath>

namespace nearhop {
namespace {

class WholeGraphTask final : public EmbedTask {
 public:
  WholeGraphTask(const MethodSettings& settings, const InputGraph& graph, const InputPaths& inputs,
                 ScratchFolder* scratch, const BuildProgress& progress)
      : settings_(settings),
        graph_(graph),
        inputs_(inputs),
        scratch_(scratch),
        progress_(progress) {}

  const MethodSettings& settings() const override { return settings_; }
  const GraphSize& size() const override { return graph_.size(); }
  const Graph& graph() const override { return graph_.held().graph; }
  const Ids& ids() const override { return graph_.held().ids; }
  const InputPaths& inputs() const override { return inputs_; }

  void progress(std::int64_t done, std::int64_t total) override {
    check_interrupt();
    if (!progress_ || total <= 0) return;
    progress_(settings_.method, static_cast<double>(done) / static_cast<double>(total));
  }

  void checkpoint(const std::function<MethodState()>& state) override {
    if (scratch_ != nullptr) scratch_->checkpoint(state);
  }

  MethodState take_saved_state() override {
    if (scratch_ == nullptr || std::exchange(has_given_state_, true)) return {};
    return scratch_->saved_state();
  }

 private:
  const MethodSettings& settings_;
  const InputGraph& graph_;
  const InputPaths& inputs_;
  ScratchFolder* scratch_;
  const BuildProgress& progress_;
  bool has_given_state_ = false;
};

}  // namespace

EmbedRun::EmbedRun(const EmbedOptions& options, const InputPaths& inputs)
    : options_(&options),
      report_{.settings = with_features_of(inputs, options.settings)},
      method_(&settle_method(report_.settings)) {
  if (!options.align_to.empty() && !find_shards(options.align_to)) {
    const std::filesystem::path previous = embedding_name(options.align_to);
    std::error_code error;
    require<FileError>(std::filesystem::exists(previous, error) || error, previous.string(),
                       "there is no such file to align to; a first run needs no alignment");
    File::open(previous);
  }
}

void EmbedRun::warn(std::string warning) {
  if (options_->on_warning) options_->on_warning(warning);
  report_.warnings.push_back(std::move(warning));
}

double EmbedRun::lap() {
  const auto start = std::exchange(last_lap_, std::chrono::steady_clock::now());
  return std::chrono::duration<double>(last_lap_ - start).count();
}

void EmbedRun::describe(const InputGraph& graph) {
  report_.input = graph.summary();
  report_.size = graph.size();
  report_.counts = graph.counts();
  report_.bipartite = graph.is_bipartite();
  report_.read_seconds = lap();
  if (options_->on_read) options_->on_read(report_.input);
}

Layout EmbedRun::unlimited_layout(const InputGraph& graph) const {
  const MethodSettings& settings = report_.settings;
  if (method_->run == nullptr) {
    const Ranks& ranks = graph.ranks();
    // The ranks of one machine share its memory.
    const int sharers = settings.device.is_cpu() ? ranks.local_size() : 1;
    const std::int64_t numbers = graph.num_own() * settings.dim * method_->num_tall * sharers;
    const std::string what = ranks.size() > 1
                                 ? fmt::format("on {} ranks, {}", ranks.size(), method_->name)
                                 : fmt::format("without a memory limit, {}", method_->name);
    check_together(
        ranks, [&] { require_memory(what, 4 * static_cast<double>(numbers), settings.device); });
  } else if (settings.device.is_cpu()) {
    require_memory(method_->name,
                   static_cast<double>(method_->needs(graph.size(), settings).memory_bytes));
  }
  return {.workers = num_threads()};
}

TallMatrix EmbedRun::vectors(InputGraph& graph, const InputPaths& inputs, const Layout& layout,
                             ScratchFolder* scratch) {
  const MethodSettings& settings = report_.settings;
  if (!layout.in_files()) graph.load();
  report_.slice_cols = layout.slice_cols;
  // First, since it clears the folder of matrices that no checkpoint holds.
  std::optional<Workspace> work;
  if (method_->run == nullptr) {
    work.emplace(settings.method, graph, settings.dim, settings.device, layout, scratch,
                 options_->progress);
  }
  std::optional<Alignment> alignment;
  if (!options_->align_to.empty()) {
    alignment.emplace(options_->align_to, graph, settings.dim, layout);
    const Drift& drift = alignment->drift();
    if (drift.shared < settings.dim && drift.added > 0) {
      warn(fmt::format("only {} ids are shared with {}: too few to align all {} dimensions",
                       drift.shared, drift.previous.path, settings.dim));
    }
  }

  TallMatrix result;
  if (work) {
    result = method_->run_in_tiles(*work, settings);
    if (!settings.device.is_cpu()) result = TallMatrix(result.values().to(Device{}));
    work.reset();
  } else {
    WholeGraphTask task(settings, graph, inputs, scratch, options_->progress);
    result = TallMatrix(method_->run(task).detach().to(Device{}).contiguous());
    require_spec("embed", "the method's result", result.values(),
                 {{graph.size().num_nodes, settings.dim}});
  }

  Workspace finishing("finishing", graph, settings.dim, {}, layout, nullptr, options_->progress);
  check_vectors(finishing, result);
  if (alignment) {
    result = alignment->apply(finishing, std::move(result));
    report_.drift = alignment->drift();
  }
  report_.embed_seconds = lap();
  return result;
}

void EmbedRun::check_vectors(Workspace& work, const TallMatrix& vectors) {
  const auto count = [](std::int64_t /*begin*/, const Tensor& block) {
    std::vector<double> zero_and_broken(2);
    for (const float square : row_squares(block).to_vector<float>()) {
      zero_and_broken[0] += square == 0 ? 1 : 0;
      zero_and_broken[1] += std::isfinite(square) ? 0 : 1;
    }
    return Tensor::of(zero_and_broken);
  };
  const auto counts = work.sum(vectors, count).to_vector<std::int64_t>();
  // The other ranks know as much, and wait for the first to say it.
  check_together(work.graph().ranks(), [&] {
    if (!work.graph().ranks().is_first()) return;
    require<Error>(counts[1] == 0, "embed", "{} gave {} vectors that are not finite", method_->name,
                   counts[1]);
    require(counts[0] < report_.size.num_nodes, "embed",
            "{} gave only zeros, as it may if no weight is positive or the graph does not tell its "
            "nodes apart; cleora never does",
            method_->name);
  });
  report_.zero_vectors = counts[0];
  if (counts[0] == 0) return;
  warn(fmt::format("{} of the {} vectors are all zeros, as that of a node without edges is",
                   counts[0], report_.size.num_nodes));
}

}  // namespace nearhop
