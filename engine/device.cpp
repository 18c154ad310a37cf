#include <fmt/ranges.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/device.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace nearhop {
namespace {

constexpr std::array<std::string_view, 3> kTypeNames{"cpu", "cuda", "hip"};

}  // namespace

Device Device::parse(std::string_view name) {
  const std::size_t colon = name.find(':');
  const auto* const type = std::ranges::find(kTypeNames, name.substr(0, colon));
  bool valid = type != kTypeNames.end();
  int index = 0;
  if (colon != std::string_view::npos) {
    const auto [end, error] = std::from_chars(name.begin() + colon + 1, name.end(), index);
    valid = valid && error == std::errc{} && end == name.end() && index >= 0;
  }
  require(valid, "device", "expected cpu, cuda[:N] or hip[:N], found '{}'", name);
  return {static_cast<DeviceType>(type - kTypeNames.begin()), index};
}

std::string to_string(Device device) {
  if (device == Device{}) return "cpu";
  return fmt::format("{}:{}", kTypeNames.at(static_cast<std::size_t>(device.type)), device.index);
}

std::vector<Device> devices() { return {Device{}}; }

void require_available(Device device) {
  if (device == Device{}) return;
  const std::vector<Device> available = devices();
  require(std::ranges::count(available, device) > 0, "device",
          "{} is not available; this build can use: {}", device, fmt::join(available, ", "));
}

}  // namespace nearhop
