#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/models/module.h>

#include <map>

namespace nearhop {
namespace {

// For example "a, b, c and 7 more".
std::string some_of(std::span<const std::string_view> names) {
  constexpr std::size_t kShown = 3;
  if (names.size() <= kShown) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.first(kShown), ", "), names.size() - kShown);
}

bool is_loadable(DType from, DType into) {
  return is_floating(into) ? is_floating(from) : from == into;
}

}  // namespace

void Module::collect(const std::string& prefix, bool with_buffers,
                     std::vector<NamedTensor>& all) const {
  for (const auto& [name, tensor] : parameters_) all.push_back({prefix + name, tensor});
  if (with_buffers) {
    for (const auto& [name, tensor] : buffers_) all.push_back({prefix + name, tensor});
  }
  for (const auto& [name, child] : children_)
    child->collect(prefix + name + ".", with_buffers, all);
}

std::vector<Tensor> Module::all_tensors() const {
  std::vector<Tensor> all = constants_;
  for (const NamedTensor& parameter : parameters_) all.push_back(parameter.tensor);
  for (const NamedTensor& buffer : buffers_) all.push_back(buffer.tensor);
  for (const auto& [name, child] : children_) {
    std::ranges::move(child->all_tensors(), std::back_inserter(all));
  }
  return all;
}

std::vector<NamedTensor> Module::named_parameters() const {
  std::vector<NamedTensor> all;
  collect("", false, all);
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

std::vector<NamedTensor> Module::state_dict() const {
  std::vector<NamedTensor> all;
  collect("", true, all);
  return all;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it writes through handles
void Module::load_state_dict(std::span<const NamedTensor> state) {
  constexpr std::string_view kWhere = "load_state_dict";
  std::map<std::string_view, Tensor> given;
  for (const auto& [name, tensor] : state) {
    require(tensor.defined(), kWhere, "{} is undefined", name);
    require(given.emplace(name, tensor).second, kWhere, "{} is given twice", name);
  }
  std::vector<NamedTensor> own = state_dict();
  std::vector<Tensor> values;
  std::vector<std::string_view> missing;
  for (const auto& [name, tensor] : own) {
    const auto found = given.extract(name);
    if (found.empty()) {
      missing.emplace_back(name);
      continue;
    }
    const Tensor& value = found.mapped();
    require(value.shape() == tensor.shape() && is_loadable(value.dtype(), tensor.dtype()), kWhere,
            "{} must be {}, found {}", name, tensor.spec(), value.spec());
    values.push_back(value.detach().to(tensor.dtype()));
  }
  std::vector<std::string_view> unexpected;
  unexpected.reserve(given.size());
  for (const auto& [name, tensor] : given) unexpected.push_back(name);
  std::vector<std::string> faults;
  if (!missing.empty()) faults.push_back("missing " + some_of(missing));
  if (!unexpected.empty()) faults.push_back("unexpected " + some_of(unexpected));
  require(faults.empty(), kWhere, "{}", fmt::join(faults, "; "));
  for (std::size_t i = 0; i < own.size(); ++i) own[i].tensor.copy_from(values[i]);
}

void Module::train(bool training) {
  training_ = training;
  for (const auto& [name, child] : children_) child->train(training);
}

void Module::set_requires_grad(bool required) {
  for (NamedTensor& parameter : parameters_) parameter.tensor.set_requires_grad(required);
  for (const auto& [name, child] : children_) child->set_requires_grad(required);
}

void Module::to(Device device) {
  const Uninterruptible all_or_none;
  for (Tensor& tensor : all_tensors()) tensor.set_data(tensor.detach().to(device));
}

void Module::to(DType dtype) {
  const Uninterruptible all_or_none;
  for (Tensor& tensor : all_tensors()) {
    if (is_floating(tensor.dtype())) tensor.set_data(tensor.detach().to(dtype));
  }
}

Tensor Module::add_parameter(std::string name, Tensor initial) {
  initial.set_requires_grad();
  parameters_.push_back({std::move(name), initial});
  return initial;
}

Tensor Module::add_buffer(std::string name, Tensor initial) {
  buffers_.push_back({std::move(name), initial});
  return initial;
}

Tensor Module::add_constant(Tensor value) { return constants_.emplace_back(std::move(value)); }

}  // namespace nearhop
