// Layers whose parameters belong to someone else, such as another framework.
//
// Such a layer is cheap to make, so it is made for each call. That leaves nothing to keep in step
// with the owner, or to share between threads.
#pragma once

#include <nearhop/engine/autograd.h>
#include <nearhop/models/module.h>

#include <functional>
#include <string_view>

namespace nearhop {

/// While it lives, the layers that this thread makes leave their random parameters unset.
class SkipDraws {
 public:
  SkipDraws();
  SkipDraws(const SkipDraws&) = delete;
  SkipDraws& operator=(const SkipDraws&) = delete;
  ~SkipDraws();

 private:
  bool outer_;
};

/// Uniform within `bound` of zero, and standard normal.
Tensor initial_values(const Shape& shape, double bound);
Tensor initial_normal_values(const Shape& shape);

/// The module from `make`, in which the parameters of these names are `values` themselves, history
/// included. An undefined value is passed over, and its parameter, if any, must not be used.
std::unique_ptr<Module> with_parameters(const std::function<std::unique_ptr<Module>()>& make,
                                        std::initializer_list<std::string_view> names,
                                        Inputs values);

template <std::derived_from<Module> Layer>
std::unique_ptr<Layer> with_parameters(const typename Layer::Options& options,
                                       std::initializer_list<std::string_view> names,
                                       Inputs values) {
  const auto make = [&] { return std::make_unique<Layer>(options); };
  return std::unique_ptr<Layer>(
      static_cast<Layer*>(with_parameters(make, names, values).release()));
}

}  // namespace nearhop
