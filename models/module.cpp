#include <nearhop/models/module.h>

namespace nearhop {

std::vector<NamedTensor> Module::named_parameters() const {
  std::vector<NamedTensor> all = parameters_;
  for (const auto& [prefix, child] : children_) {
    for (NamedTensor& parameter : child->named_parameters()) {
      parameter.name.insert(0, prefix + ".");
      all.push_back(std::move(parameter));
    }
  }
  return all;
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (NamedTensor& parameter : named_parameters()) tensors.push_back(std::move(parameter.tensor));
  return tensors;
}

std::int64_t Module::num_parameters() const {
  std::int64_t count = 0;
  for (const Tensor& parameter : parameters()) count += parameter.numel();
  return count;
}

void Module::train(bool training) {
  training_ = training;
  for (const auto& [name, child] : children_) child->train(training);
}

void Module::to(Device device) {
  for (Tensor& parameter : parameters()) parameter.set_data(parameter.detach().to(device));
}

void Module::to(DType dtype) {
  for (Tensor& parameter : parameters()) parameter.set_data(parameter.detach().to(dtype));
}

Tensor Module::add_parameter(std::string name, Tensor initial) {
  initial.set_requires_grad();
  parameters_.push_back({std::move(name), initial});
  return initial;
}

}  // namespace nearhop
