// The base of layers and models: a tree of named parameters, and a training flag.
#pragma once

#include <nearhop/engine/tensor.h>

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace nearhop {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// Named as in PyTorch, such as "convs.0.lin.weight": its own first, then its children's.
  std::vector<NamedTensor> named_parameters() const;
  std::vector<Tensor> parameters() const;
  std::int64_t num_parameters() const;

  /// A module starts in training mode. Dropout happens only there.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// Converts the parameters in place, so that handles to them stay valid.
  void to(Device device);
  void to(DType dtype);

 protected:
  /// Returns `initial`, now a leaf that needs a gradient.
  Tensor add_parameter(std::string name, Tensor initial);

  /// Constructs a child, which this module owns.
  template <std::derived_from<Module> Child, class... Args>
  Child& add_module(std::string name, Args&&... args) {
    auto child = std::make_unique<Child>(std::forward<Args>(args)...);
    Child& added = *child;
    children_.emplace_back(std::move(name), std::move(child));
    return added;
  }

 private:
  std::vector<NamedTensor> parameters_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  bool training_ = true;
};

}  // namespace nearhop
