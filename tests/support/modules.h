// Runs a layer through the op harness, with x and each of its parameters as inputs.
#pragma once

#include <map>

#include "support/harness.h"

namespace nearhop::test {

using Parameters = std::map<std::string, Values>;
using Formula = std::function<Values(const Values& x, const Parameters&)>;

void check_module(Module& module, const Shape& x,
                  const std::function<Tensor(const Tensor&)>& forward, const Formula& formula);

}  // namespace nearhop::test
