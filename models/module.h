// The base of layers and models: a tree of named parameters and buffers, and a training flag.
#pragma once

#include <nearhop/engine/tensor.h>

#include <concepts>
#include <memory>
#include <span>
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

  /// The parameters, and the buffers (such as running statistics), which are kept but not learned.
  /// These are handles to the module's own memory, so a snapshot must clone them.
  std::vector<NamedTensor> state_dict() const;
  /// Copies values in by name, from any device and any floating type. Throws, and changes
  /// nothing, if a name is missing, unexpected or repeated, or a shape differs.
  void load_state_dict(std::span<const NamedTensor> state);

  /// A module starts in training mode. Dropout happens only there.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  /// Without gradients for the parameters, a call keeps nothing for a backward pass.
  void set_requires_grad(bool required = true);

  /// Converts the parameters and buffers in place, so that handles to them stay valid.
  void to(Device device);
  void to(DType dtype);

 protected:
  /// Returns `initial`, now a leaf that needs a gradient.
  Tensor add_parameter(std::string name, Tensor initial);
  Tensor add_buffer(std::string name, Tensor initial);
  /// A tensor that follows the module's device and type, and is no part of its state.
  Tensor add_constant(Tensor value);

  /// Constructs a child, which this module owns.
  template <std::derived_from<Module> Child, class... Args>
  Child& add_module(std::string name, Args&&... args) {
    return adopt(std::move(name), std::make_unique<Child>(std::forward<Args>(args)...));
  }
  template <std::derived_from<Module> Child>
  Child& adopt(std::string name, std::unique_ptr<Child> child) {
    Child& added = *child;
    children_.emplace_back(std::move(name), std::move(child));
    return added;
  }

 private:
  void collect(const std::string& prefix, bool with_buffers, std::vector<NamedTensor>& all) const;
  std::vector<Tensor> all_tensors() const;

  std::vector<NamedTensor> parameters_;
  std::vector<NamedTensor> buffers_;
  std::vector<Tensor> constants_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  bool training_ = true;
};

}  // namespace nearhop
