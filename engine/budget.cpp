#include <nearhop/engine/budget.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/executor/feeds.h>
#include <nearhop/engine/executor/pieces.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/executor/spill.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/machine.h>

#include <cstdlib>
#include <map>

namespace nearhop {
namespace {

using executor::Cut;
using executor::Fit;
using executor::Program;
using executor::Step;
using executor::value_of;

// No budget as small as this is enough, and refuse() says better why.
constexpr std::int64_t kAlwaysRead = 32 << 10;

// /tmp is often memory.
std::filesystem::path default_spill_folder() {
  const char* const chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  return chosen != nullptr && *chosen != 0 ? chosen : "/var/tmp";
}

[[noreturn]] void refuse(const Program& program, std::int64_t budget) {
  std::int64_t enough = std::max<std::int64_t>(budget, 1 << 16);
  while (!fit_within(program, enough)) enough += enough / 16;
  // Rounded up, so that the figure as it is printed is enough too.
  fail<OutOfMemory>("memory budget", "{} is too little; this needs about {}",
                    format_bytes(static_cast<double>(budget)),
                    format_bytes(1.05 * static_cast<double>(enough)));
}

class PiecewiseRun {
 public:
  PiecewiseRun(const Program& program, Fit fit, std::filesystem::path folder)
      : lifetimes_(lifetimes_of(program)), fit_(std::move(fit)), folder_(std::move(folder)) {}

  void run(const Step& step, std::int64_t index) {
    const Context context = Context::current(step.device());
    step.for_each_operand([&](const Tensor& operand) { create(operand, context); });
    const Cut& cut = fit_.cuts[index];
    for (std::int64_t begin = 0; begin < std::max<std::int64_t>(cut.extent, 1);
         begin += cut.stride) {
      run_piece(step, cut, begin, context);
    }
    step.for_each_operand([&](const Tensor& operand) {
      Storage* const value = value_of(operand);
      const auto lifetime = lifetimes_.find(value);
      if (lifetime == lifetimes_.end() || lifetime->second.last != index) return;
      files_.erase(value);
      value->owned = {};
    });
  }

 private:
  void create(const Tensor& operand, const Context& context) {
    Storage* const value = value_of(operand);
    const auto spilled = fit_.spilled.find(value);
    if (spilled == fit_.spilled.end()) {
      if (!value->has_memory()) value->allocate(context.allocator());
      return;
    }
    const std::int64_t cols = spilled->second;
    const Shape shape{value->bytes / executor::item_bytes(operand) / cols, cols};
    files_.try_emplace(value, folder_, shape, operand.dtype(), fit_.staging_bytes);
  }

  void run_piece(const Step& step, const Cut& cut, std::int64_t begin, const Context& context) {
    std::vector<Tensor> inputs;
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      const Tensor piece = cut.piece_of(step.inputs[i], cut.inputs.contains(i), begin);
      inputs.push_back(stand_in(piece));
      transfer(&executor::SpilledMatrix::read, piece, inputs.back());
    }
    std::vector<Tensor> outputs;
    for (const Tensor& output : step.outputs) {
      const Tensor piece = cut.piece_of(output, true, begin);
      outputs.push_back(stand_in(piece));
      if (executor::count_views(step.inputs, value_of(output)) > 0) {
        transfer(&executor::SpilledMatrix::read, piece, outputs.back());
      }
    }
    Step::run_kernel(*step.op, context, inputs, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      transfer(&executor::SpilledMatrix::write, cut.piece_of(step.outputs[i], true, begin),
               outputs[i]);
    }
  }

  Tensor stand_in(const Tensor& piece) const {
    return files_.contains(value_of(piece)) ? Tensor::empty(piece.spec(), piece.device()) : piece;
  }

  template <class Direction>
  void transfer(Direction direction, const Tensor& piece, const Tensor& in_memory) const {
    const auto file = files_.find(value_of(piece));
    if (file == files_.end()) return;
    const std::int64_t cols = fit_.spilled.at(value_of(piece));
    const std::int64_t first = piece.byte_offset() / executor::item_bytes(piece);
    (file->second.*direction)(first / cols, first % cols, in_memory);
  }

  executor::Lifetimes lifetimes_;
  Fit fit_;
  std::filesystem::path folder_;
  std::map<const Storage*, executor::SpilledMatrix> files_;
};

}  // namespace

Tensor run_within(const MemoryBudget& budget, const std::function<Tensor()>& function) {
  const NoCallbacks no_callbacks;
  require(budget.bytes > 0, "memory budget", "bytes must be positive, found {}", budget.bytes);
  const NoGrad no_grad;
  executor::Trace trace =
      executor::record([&] { return std::vector{function()}; },
                       executor::Constants(std::max(budget.bytes, kAlwaysRead)));
  Program& program = trace.program;
  drop_unused(program);
  fuse(program);
  const Device device = program.device();
  executor::Feeds feeds(std::move(program.feeds), device);
  const Tensor result = program.results.front();
  if (executor::is_unplaced(result)) {
    result.storage()->allocate(Context::current(result.device()).allocator());
  }

  std::optional<Fit> fit = fit_within(program, budget.bytes);
  if (!fit) refuse(program, budget.bytes);
  feeds.renew();
  PiecewiseRun run(program, *std::move(fit),
                   budget.spill_folder.empty() ? default_spill_folder() : budget.spill_folder);
  for (std::int64_t i = 0; i < std::ssize(program.steps); ++i) run.run(program.steps[i], i);
  // A step input's memory goes with the feeds.
  const bool is_lent = result.defined() && result.storage()->owned.size() == 0;
  return is_lent ? result.clone() : result;
}

}  // namespace nearhop
