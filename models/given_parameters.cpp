#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/models/given_parameters.h>

namespace nearhop {
namespace {

thread_local bool skips_draws = false;

}  // namespace

SkipDraws::SkipDraws() : outer_(std::exchange(skips_draws, true)) {}

SkipDraws::~SkipDraws() { skips_draws = outer_; }

Tensor initial_values(const Shape& shape, double bound) {
  return skips_draws ? Tensor::empty({shape}) : random_uniform({shape}, -bound, bound);
}

Tensor initial_normal_values(const Shape& shape) {
  return skips_draws ? Tensor::empty({shape}) : random_normal({shape});
}

std::unique_ptr<Module> with_parameters(const std::function<std::unique_ptr<Module>()>& make,
                                        std::initializer_list<std::string_view> names,
                                        Inputs values) {
  constexpr std::string_view kWhere = "layer";
  require(names.size() == values.size(), kWhere, "expected {} parameters, found {}", names.size(),
          values.size());
  const SkipDraws skip_draws;
  std::unique_ptr<Module> module = make();
  std::vector<NamedTensor> parameters = module->named_parameters();
  auto value = values.begin();
  for (const std::string_view name : names) {
    const Tensor& given = *value++;
    if (!given.defined()) continue;
    const auto own = std::ranges::find(parameters, name, &NamedTensor::name);
    require(own != parameters.end(), kWhere, "these options leave no place for {}", name);
    require(given.shape() == own->tensor.shape(), kWhere, "{} must have shape {}, found {}", name,
            own->tensor.shape(), given.shape());
    // Through a view, a leaf too gets its gradient.
    const Tensor view = given.view(given.shape());
    own->tensor.set_data(view);
    own->tensor.autograd() = view.autograd();
  }
  return module;
}

}  // namespace nearhop
