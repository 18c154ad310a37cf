// An optimiser's state by name, for checkpoints.
#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/models/optimizer.h>

#include <map>

namespace nearhop {
namespace {

// The first, if the parameter is shared.
const std::string& name_of(std::string_view op, const Tensor& parameter,
                           const std::vector<NamedTensor>& names) {
  const auto found = std::ranges::find_if(names, [&](const NamedTensor& named) {
    return &named.tensor.autograd() == &parameter.autograd();
  });
  require(found != names.end(), op, "names lacks one of the optimiser's parameters, a {}",
          parameter.spec());
  return found->name;
}

}  // namespace

std::vector<NamedTensor> Optimizer::state_dict(const std::vector<NamedTensor>& names) const {
  std::vector<NamedTensor> all;
  for (const Slot& slot : slots_) {
    const std::string prefix = name_of("state_dict", slot.parameter, names) + ".";
    all.push_back({prefix + "step", Tensor::of(std::vector{slot.steps}, {})});
    for (std::size_t i = 0; i < state_names_.size(); ++i) {
      Tensor copy = Tensor::zeros(slot.parameter.spec());
      if (slot.state[i].defined()) copy.copy_from(slot.state[i]);
      all.push_back({prefix + state_names_[i], std::move(copy)});
    }
  }
  return all;
}

void Optimizer::load_state_dict(const std::vector<NamedTensor>& names,
                                const std::vector<NamedTensor>& state) {
  const Uninterruptible all_or_none;
  constexpr std::string_view kName = "load_state_dict";
  std::map<std::string, Tensor> unused;
  for (const auto& [name, tensor] : state) {
    require(unused.try_emplace(name, tensor).second, kName, "the optimiser's state has {} twice",
            name);
  }
  const auto take = [&](const std::string& name, const TensorSpec& spec) {
    const auto entry = unused.extract(name);
    require(!entry.empty(), kName, "the optimiser's state lacks {}", name);
    require_spec(kName, name, entry.mapped(), spec);
    return entry.mapped();
  };

  std::vector<std::int64_t> steps;
  std::vector<Tensor> tensors;
  for (const Slot& slot : slots_) {
    const std::string prefix = name_of(kName, slot.parameter, names) + ".";
    steps.push_back(take(prefix + "step", {{}, DType::kInt64}).to_vector<std::int64_t>().front());
    require(steps.back() >= 0, kName, "{}step must not be negative, found {}", prefix,
            steps.back());
    for (const std::string& name : state_names_)
      tensors.push_back(take(prefix + name, slot.parameter.spec()));
  }
  if (!unused.empty()) fail(kName, "this optimiser has no {}", unused.begin()->first);

  auto step = steps.begin();
  auto tensor = tensors.begin();
  for (Slot& slot : slots_) {
    slot.steps = *step++;
    prepare_state(slot);
    for (Tensor& own : slot.state) own.copy_from(*tensor++);
  }
}

}  // namespace nearhop
