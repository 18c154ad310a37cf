// Adam, AdamW and SGD, with PyTorch's formulas and defaults.
#pragma once

#include <nearhop/ops/update/update.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace nearhop {

class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Drops the parameters' gradients.
  void zero_grad();
  /// Updates each parameter that has a gradient.
  void step();

  double lr() const { return lr_; }
  void set_lr(double lr);

 protected:
  /// Each parameter gets `state_tensors` zeroed tensors like itself, at its first step.
  Optimizer(const std::vector<Tensor>& parameters, double lr, int state_tensors);

  virtual void update(const Tensor& progress, Tensor& parameter, std::span<Tensor> state) const = 0;

 private:
  struct Slot {
    Tensor parameter;
    std::vector<Tensor> state;
    std::int64_t steps = 0;
  };

  std::vector<Slot> slots_;
  double lr_ = 0;
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// The default is 0 for Adam and 0.01 for AdamW.
  std::optional<double> weight_decay{};
};

class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<Tensor>& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, false) {}

 protected:
  Adam(const std::vector<Tensor>& parameters, const AdamOptions& options, bool decoupled);

  void update(const Tensor& progress, Tensor& parameter, std::span<Tensor> state) const override;

 private:
  AdamRule rule_;
};

/// Adam whose weight decay shrinks the parameters directly.
class AdamW : public Adam {
 public:
  explicit AdamW(const std::vector<Tensor>& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, true) {}
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {});

 protected:
  void update(const Tensor& progress, Tensor& parameter, std::span<Tensor> state) const override;

 private:
  SgdRule rule_;
};

}  // namespace nearhop
