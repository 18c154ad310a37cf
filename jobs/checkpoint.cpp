#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/jobs/checkpoint.h>
#include <nearhop/jobs/fingerprint.h>
#include <nearhop/models/safetensors.h>

#include <cmath>

namespace nearhop {
namespace {

constexpr const char* kVersionKey = "nearhop.checkpoint";
constexpr const char* kVersion = "1";
constexpr std::string_view kIdentity = "run.";
constexpr std::int64_t kReportColumns = 4;

void add_group(TensorFile& file, const std::string& prefix, const std::vector<NamedTensor>& group) {
  for (const auto& [name, tensor] : group) file.tensors.push_back({prefix + name, tensor});
}

std::vector<NamedTensor> group_of(const TensorFile& file, std::string_view prefix) {
  std::vector<NamedTensor> group;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(prefix)) group.push_back({name.substr(prefix.size()), tensor});
  }
  return group;
}

Tensor as_table(const std::vector<EpochReport>& reports) {
  std::vector<double> table;
  for (const EpochReport& report : reports) {
    table.insert(table.end(), {report.loss, report.seconds, report.val_loss.value_or(NAN),
                               report.val_score.value_or(NAN)});
  }
  return Tensor::of(table, {std::ssize(reports), kReportColumns});
}

// The best epoch and the last progress follow from the reports, so they are not stored.
void replay(const Tensor& table, History& history) {
  require_spec("checkpoint", "history", table, {{table.rows(), kReportColumns}, DType::kFloat64});
  const auto known = [](double value) {
    return std::isnan(value) ? std::nullopt : std::optional(value);
  };
  for (int epoch = 0; epoch < table.rows(); ++epoch) {
    const double* const row = table.data<double>() + epoch * kReportColumns;
    history.add({epoch + 1, row[0], row[1], known(row[2]), known(row[3])});
  }
}

void require_same_run(const Checkpointing& where, const TensorFile& file) {
  const std::string path = where.path.string();
  require<FileError>(file.is_verified && file.metadata.contains(kVersionKey), path,
                     "this is not a checkpoint, and is left as it is");
  require<FileError>(file.text(kVersionKey) == kVersion, path,
                     "expected a checkpoint of version {}, found {}", kVersion,
                     file.text(kVersionKey));
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [name, value] : file.metadata) {
    if (name.starts_with(kIdentity)) both[name.substr(kIdentity.size())].first = value;
  }
  for (const auto& [name, value] : where.identity) both[name].second = value;
  std::vector<std::string> differences;
  for (const auto& [name, values] : both) {
    const auto& [there, here] = values;
    if (there != here)
      differences.push_back(fmt::format("{} is '{}' there and '{}' here", name, there, here));
  }
  require<FileError>(differences.empty(), path,
                     "the checkpoint is of another run: {}. Remove it, or name another file",
                     fmt::join(differences, "; "));
}

// The tensors that the first rank reads. It is not verified if there is no file.
TensorFile read_on_first(const Checkpointing& where, const Ranks& ranks) {
  TensorFile file{.path = where.path};
  if (ranks.is_first()) {
    require_writable(where.path);
    if (std::filesystem::exists(where.path)) {
      file = read_safetensors(where.path);
      require_same_run(where, file);
    }
    remove_unfinished_writes(where.path);
  }
  file.is_verified = ranks.all_reduce(std::int64_t{file.is_verified}) > 0;
  file.tensors.resize(ranks.all_reduce(std::int64_t{std::ssize(file.tensors)}));
  for (auto& [name, tensor] : file.tensors) {
    name = ranks.broadcast(name);
    tensor = ranks.broadcast(tensor);
  }
  return file;
}

}  // namespace

void identify_data(Checkpointing& where, const Data& data, const Ranks& ranks) {
  if (!where.path.empty()) where.identity["the data's fingerprint"] = fingerprint(ranks, data);
}

void save_checkpoint(const Checkpointing& where, const Module& model, const Optimizer& optimizer,
                     const History& history) {
  const RandomState random = random_state();
  const std::vector counters{static_cast<std::int64_t>(random.seed),
                             static_cast<std::int64_t>(random.keys_drawn)};
  TensorFile file{
      .tensors = {{"history", as_table(history.reports())}, {"random", Tensor::of(counters)}},
      .metadata = {{kVersionKey, kVersion}}};
  for (const auto& [name, value] : where.identity)
    file.metadata[std::string(kIdentity) + name] = value;
  add_group(file, "model.", model.state_dict());
  add_group(file, "best.", history.best_state);
  add_group(file, "optimizer.", optimizer.state_dict(model.named_parameters()));
  write_safetensors(file, where.path);
}

void resume_from_checkpoint(const Checkpointing& where, const Ranks& ranks, Module& model,
                            Optimizer& optimizer, History& history) {
  const TensorFile file = read_on_first(where, ranks);
  if (!file.is_verified) return;
  try {
    const Tensor& random = file.tensor("random");
    require_spec("checkpoint", "random", random, {{2}, DType::kInt64});
    replay(file.tensor("history"), history);
    history.best_state = group_of(file, "best.");
    model.load_state_dict(group_of(file, "model."));
    optimizer.load_state_dict(model.named_parameters(), group_of(file, "optimizer."));
    const auto* const counters = random.data<std::int64_t>();
    set_random_state(
        {static_cast<std::uint64_t>(counters[0]), static_cast<std::uint64_t>(counters[1])});
  } catch (const InvalidArgument& error) {
    fail<FileError>(where.path.string(), "the checkpoint does not fit this run: {}", error.what());
  }
}

}  // namespace nearhop
