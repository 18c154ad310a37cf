// What the subcommands share. Each declares its flags, and returns a report to be printed.
#pragma once

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <cstdint>
#include <functional>
#include <limits>
#include <string>

namespace nearhop::cli {

using Json = nlohmann::ordered_json;

/// One result, for programs and for people.
struct Report {
  Json json;
  std::string text;
};

struct Command {
  CLI::App* app;
  std::function<Report()> run;
  /// Whether it shares its work among the ranks of world(). Other commands refuse to be several.
  bool runs_on_ranks = false;
};

Command add_train(CLI::App& parent);
Command add_predict(CLI::App& parent);
Command add_embed(CLI::App& parent);
Command add_evaluate(CLI::App& parent);
Command add_split(CLI::App& parent);
Command add_generate(CLI::App& parent);
Command add_info(CLI::App& parent);
Command add_convert(CLI::App& parent);
Command add_partition(CLI::App& parent);

inline constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

/// For Option::transform. Takes decimal digits only: CLI11 alone would read 010 as 8.
CLI::Validator whole_number(std::int64_t low, std::int64_t high = kNoLimit);
/// A finite number from `low` to `high`.
CLI::Validator real_number(double low, double high = std::numeric_limits<double>::max());
/// For Option::transform: a size such as 4G, 1.5GiB or 512M, in powers of 1,024.
CLI::Validator byte_count();
/// Refuses an empty name, which is what an unset shell variable gives.
CLI::Validator file_name();

void add_seed(CLI::App& app, std::uint64_t& seed);
void add_device(CLI::App& app, std::string& device);

/// For example 2,708.
std::string with_commas(std::int64_t count);

}  // namespace nearhop::cli
