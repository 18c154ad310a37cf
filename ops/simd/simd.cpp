#include <nearhop/ops/simd/targets.h>

#include <fmt/ranges.h>
#include <hwy/targets.h>
#include <nearhop/engine/check.h>
#include <nearhop/ops/simd/simd.h>

#include <algorithm>

namespace nearhop {
namespace {

std::string name_of(std::int64_t target) {
  return target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
}

// Read once, since Highway hides the others after one has been forced.
const std::vector<std::int64_t>& usable_targets() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  std::ranges::transform(usable_targets(), std::back_inserter(names), name_of);
  return names;
}

std::string simd_target() { return name_of(hwy::SupportedAndGeneratedTargets().front()); }

void set_simd_target(std::string_view name) {
  const auto target = std::ranges::find(usable_targets(), name, name_of);
  require(target != usable_targets().end(), "set_simd_target", "expected one of {}, found '{}'",
          fmt::join(simd_targets(), ", "), name);
  hwy::SetSupportedTargetsForTest(*target);
}

}  // namespace nearhop
