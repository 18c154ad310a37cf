#include "command.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

namespace nearhop::cli {
namespace {

template <class T>
CLI::Validator number_within(std::string_view kind, T low, T high) {
  const std::string range = high == std::numeric_limits<T>::max()
                                ? fmt::format("of at least {}", low)
                                : fmt::format("from {} to {}", low, high);
  const auto check = [=](std::string& text) -> std::string {
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size() ||
        !(value >= low && value <= high)) {
      return fmt::format("expected {} {}, found '{}'", kind, range, text);
    }
    text = fmt::format("{}", value);
    return "";
  };
  return {check, ""};
}

}  // namespace

CLI::Validator whole_number(std::int64_t low, std::int64_t high) {
  return number_within("a whole number", low, high);
}

CLI::Validator real_number(double low, double high) { return number_within("a number", low, high); }

CLI::Validator byte_count() {
  const auto convert = [](std::string& text) -> std::string {
    double bytes = 0;
    const char* const end = text.data() + text.size();
    std::string unit = CLI::detail::to_lower({std::from_chars(text.c_str(), end, bytes).ptr, end});
    if (const auto power = std::string_view("kmgt").find(unit[0]); power != std::string::npos) {
      bytes *= std::pow(1024, power + 1);
      unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
    }
    const bool is_size = bytes >= 1 && bytes < 0x1p62;
    if ((!unit.empty() && unit != "b") || !is_size)
      return fmt::format("expected a size such as 4G or 512M, found '{}'", text);
    text = std::to_string(std::llround(bytes));
    return "";
  };
  return {convert, ""};
}

CLI::Validator file_name() {
  return {[](const std::string& text) { return text.empty() ? "expected a file name" : ""; }, ""};
}

void add_device(CLI::App& app, std::string& device) {
  app.add_option("--device", device, "Where to compute: cpu, cuda[:N] or hip[:N]")
      ->capture_default_str();
}

void add_seed(CLI::App& app, std::uint64_t& seed) {
  app.add_option("--seed", seed, "Seed of every random choice")
      ->transform(whole_number(0))
      ->capture_default_str();
}

std::string with_commas(std::int64_t count) {
  std::string text = std::to_string(count);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(text.begin() + at, ',');
  return text;
}

}  // namespace nearhop::cli
