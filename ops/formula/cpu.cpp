// Each step fills a slot of scratch rows, and slots are used again as soon as they are dead, so
// that a long formula needs few.
#include <nearhop/ops/formula/kernels.h>
#include <nearhop/ops/spmm/row_reducer.h>

namespace nearhop::cpu {
namespace {

using Step = Formula::Step;

// The steps that the results need, in order, and the slot of each.
struct Schedule {
  explicit Schedule(const FormulaArgs& args) : slot_of(args.formula->steps.size()) {
    const std::vector<Step>& all = args.formula->steps;
    constexpr int kUnused = -1;
    std::vector<int> last_use(all.size(), kUnused);
    for (const FormulaResult& result : args.results) last_use[result.step] = result.step;
    for (int i = static_cast<int>(all.size()) - 1; i >= 0; --i) {
      if (last_use[i] == kUnused) continue;
      if (all[i].num_arguments() > 0) last_use[all[i].a] = std::max(last_use[all[i].a], i);
      if (all[i].num_arguments() > 1) last_use[all[i].b] = std::max(last_use[all[i].b], i);
    }
    std::vector<int> busy_until;
    for (int i = 0; i < std::ssize(all); ++i) {
      if (last_use[i] == kUnused) continue;
      const auto free = std::ranges::find_if(busy_until, [&](int until) { return until <= i; });
      slot_of[i] = free - busy_until.begin();
      (free == busy_until.end() ? busy_until.emplace_back() : *free) = last_use[i];
      steps.push_back(i);
    }
    num_slots = std::ssize(busy_until);
  }

  std::vector<int> steps;
  std::vector<std::int64_t> slot_of;
  std::int64_t num_slots = 0;
};

// One thread's work.
class Evaluator {
 public:
  Evaluator(const FormulaArgs& args, const Schedule& schedule, const Rows& ones, EdgeBatch& batch)
      : args_(args), schedule_(schedule), ones_(ones), batch_(batch), totals_(batch.scratch(1)) {
    slots_.reserve(schedule.num_slots);
    while (std::ssize(slots_) < schedule.num_slots) slots_.push_back(batch.scratch(args.width));
  }

  void compute(int number) {
    const Step& step = args_.formula->steps[number];
    const MutableRows& out = slot(number);
    if (step.operation == Formula::Operation::kOperand) return gather(step.a, out);
    const auto argument = [&](int position, int earlier) {
      return slot(position < step.num_arguments() ? earlier : number).matrix.data;
    };
    evaluate_step({args_.dtype, step, batch_.size() * args_.width, argument(0, step.a),
                   argument(1, step.b), out.matrix.data});
  }

  Rows values_of(const FormulaResult& result) const {
    const Rows values = slot(result.step);
    return result.out.cols == args_.width ? values : batch_.dots(totals_, values, ones_);
  }

 private:
  const MutableRows& slot(int step) const { return slots_[schedule_.slot_of[step]]; }

  void gather(int operand, const MutableRows& out) {
    const Rows& whole = args_.operands[operand];
    const Formula::Side side = args_.formula->sides[operand];
    const Rows rows = [&] {
      if (side == Formula::Side::kEdge) return batch_.at_edge(whole);
      return side == Formula::Side::kSrc ? batch_.at_src(whole) : batch_.at_dst(whole);
    }();
    if (whole.cols == args_.width) {
      batch_.copy(out, rows);
    } else {
      batch_.combine(out, Combine::kMul, ones_, rows);
    }
  }

  const FormulaArgs& args_;
  const Schedule& schedule_;
  Rows ones_;
  EdgeBatch& batch_;
  MutableRows totals_;
  std::vector<MutableRows> slots_;
};

}  // namespace

void evaluate_formula(const Context& context, const FormulaArgs& args) {
  const Schedule schedule(args);
  const Tensor one_row = Tensor::full({{1, args.width}, args.dtype}, 1);
  Rows ones = rows_of(one_row);
  ones.matrix.ld = 0;
  const EdgeWalk walk(context, *args.graph, {args.dtype, args.width});
  std::vector<std::unique_ptr<RowReducer>> reducers;
  reducers.reserve(args.results.size());
  for (const FormulaResult& result : args.results) {
    reducers.push_back(result.is_per_edge ? nullptr : RowReducer::create(walk, {result.out}));
  }
  walk.run([&](EdgeBatch& batch) {
    Evaluator evaluator(args, schedule, ones, batch);
    while (batch.next()) {
      for (const int step : schedule.steps) {
        evaluator.compute(step);
        for (std::size_t i = 0; i < reducers.size(); ++i) {
          const FormulaResult& result = args.results[i];
          if (result.step != step) continue;
          if (result.is_per_edge) {
            batch.copy(batch.at_edge(result.out), evaluator.values_of(result));
          } else {
            reducers[i]->add(batch, evaluator.values_of(result));
          }
        }
      }
    }
  });
  for (const auto& reducer : reducers) {
    if (reducer != nullptr) reducer->finish();
  }
}

}  // namespace nearhop::cpu
