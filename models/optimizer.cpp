#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/context.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/step_input.h>
#include <nearhop/models/optimizer.h>
#include <nearhop/models/sparse_grad.h>

#include <cmath>
#include <unordered_map>

namespace nearhop {
namespace {

void require_nonnegative(std::string_view name, double value) {
  require(value >= 0 && std::isfinite(value), "optimizer",
          "{} must be finite and not negative, found {}", name, value);
}

}  // namespace

Optimizer::Optimizer(const std::vector<Tensor>& parameters, double lr, double weight_decay,
                     std::vector<std::string> state_names)
    : state_names_(std::move(state_names)), weight_decay_(weight_decay) {
  set_lr(lr);
  add_param_group(parameters);
}

void Optimizer::add_param_group(const std::vector<Tensor>& parameters,
                                const ParamGroupOptions& options) {
  const double weight_decay = options.weight_decay.value_or(weight_decay_);
  require_nonnegative("lr_factor", options.lr_factor);
  require_nonnegative("weight_decay", weight_decay);
  // A parameter that two layers share is listed twice, and must still be updated once.
  std::unordered_map<const AutogradState*, Slot*> known;
  for (Slot& slot : slots_) known[&slot.parameter.autograd()] = &slot;
  for (const Tensor& parameter : parameters) {
    require(parameter.autograd().producer == nullptr, "optimizer",
            "a parameter is the result of a recorded op, so it would never get a gradient");
    Slot*& slot = known[&parameter.autograd()];
    if (slot == nullptr) {
      slots_.push_back(
          {parameter, SparseGrad::of(parameter), std::vector<Tensor>(state_names_.size())});
      slot = &slots_.back();
    }
    slot->lr_factor = options.lr_factor;
    slot->weight_decay = weight_decay;
  }
}

void Optimizer::set_lr(double lr) {
  require_nonnegative("lr", lr);
  lr_ = lr;
}

void Optimizer::zero_grad() {
  for (Slot& slot : slots_) {
    slot.parameter.zero_grad();
    if (slot.sparse_grad != nullptr) slot.sparse_grad->clear();
  }
}

void Optimizer::prepare_state(Slot& slot) {
  const Tensor& parameter = slot.parameter;
  for (Tensor& state : slot.state) {
    if (state.defined() && state.spec() == parameter.spec() &&
        state.device() == parameter.device()) {
      continue;
    }
    run_lasting([&] {
      state = state.defined() ? state.to(parameter.dtype()).to(parameter.device())
                              : Tensor::zeros(parameter.spec(), parameter.device());
    });
  }
}

void Optimizer::step() {
  const Uninterruptible whole_step;
  for (const Slot& slot : slots_) {
    if (slot.sparse_grad != nullptr) check_sparse(slot.weight_decay);
  }
  for (Slot& slot : slots_) {
    Tensor& parameter = slot.parameter;
    const SparseGrad::Rows* const sparse =
        slot.sparse_grad != nullptr ? slot.sparse_grad->merged() : nullptr;
    const Tensor& grad = sparse != nullptr ? sparse->values : parameter.grad();
    if (!grad.defined()) continue;
    prepare_state(slot);
    const Tensor progress =
        step_input({{2}, DType::kFloat64}, parameter.device(), [this, &slot](Tensor& values) {
          auto* const value = values.mutable_data<double>();
          value[0] = lr_ * slot.lr_factor;
          value[1] = static_cast<double>(++slot.steps);
        });
    update({.progress = progress,
            .grad = grad,
            .rows = sparse != nullptr ? sparse->ids : Tensor(),
            .weight_decay = slot.weight_decay,
            .parameter = parameter,
            .state = slot.state});
    // A Plan could not put them back after each replay, as it does a dense gradient.
    if (sparse != nullptr) slot.sparse_grad->clear();
  }
}

Adam::Adam(const std::vector<Tensor>& parameters, const AdamOptions& options, bool decoupled)
    : Optimizer(parameters, options.lr, options.weight_decay.value_or(decoupled ? 0.01 : 0),
                {"exp_avg", "exp_avg_sq"}),
      rule_{.beta1 = options.beta1,
            .beta2 = options.beta2,
            .eps = options.eps,
            .decoupled = decoupled} {
  for (const double beta : {rule_.beta1, rule_.beta2}) {
    require(beta >= 0 && beta < 1, "optimizer", "a beta must be from 0 and below 1, found {}",
            beta);
  }
  require_nonnegative("eps", rule_.eps);
}

void Adam::check_sparse(double /*weight_decay*/) const {
  fail("optimizer", "Adam cannot train an Embedding with sparse gradients; use SparseAdam");
}

void Adam::update(const Step& step) const {
  AdamRule rule = rule_;
  rule.weight_decay = step.weight_decay;
  rule.adds_eps_first = step.rows.defined();
  adam_update(rule, step.progress, step.grad, step.parameter, step.state[0], step.state[1],
              step.rows);
}

void SparseAdam::check_sparse(double weight_decay) const {
  require(weight_decay == 0, "optimizer",
          "an Embedding with sparse gradients needs a weight_decay of 0, found {}; give it a group "
          "of its own",
          weight_decay);
}

SGD::SGD(const std::vector<Tensor>& parameters, const SGDOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay,
                std::vector<std::string>(options.momentum != 0 ? 1 : 0, "momentum_buffer")),
      rule_{.momentum = options.momentum, .nesterov = options.nesterov} {
  require_nonnegative("momentum", rule_.momentum);
  require(!rule_.nesterov || rule_.momentum > 0, "optimizer", "nesterov needs a positive momentum");
}

void SGD::check_sparse(double weight_decay) const {
  require(weight_decay == 0 && rule_.momentum == 0, "optimizer",
          "an Embedding with sparse gradients needs a weight_decay and a momentum of 0, found {} "
          "and {}",
          weight_decay, rule_.momentum);
}

void SGD::update(const Step& step) const {
  SgdRule rule = rule_;
  rule.weight_decay = step.weight_decay;
  Tensor velocity = step.state.empty() ? Tensor() : step.state[0];
  sgd_update(rule, step.progress, step.grad, step.parameter, velocity, step.rows);
}

}  // namespace nearhop
