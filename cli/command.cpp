#include "command.h"

#include <fmt/format.h>

#include <charconv>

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

void add_seed(CLI::App& app, std::uint64_t& seed) {
  app.add_option("--seed", seed, "Seed of every random choice")
      ->transform(whole_number(0))
      ->capture_default_str();
}

std::string with_commas(std::int64_t count) {
  std::string text = std::to_string(count);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

}  // namespace nearhop::cli
