// The page of `train --report`.
#pragma once

#include <nearhop/jobs/settings.h>

#include <filesystem>

namespace nearhop::cli {

/// `data` is as it was read, and `source` is where from. All ranks call it, and the first writes.
void write_train_page(const std::filesystem::path& path, const std::string& source,
                      const Data& data, const TrainedModel& trained, const Settings& settings);

}  // namespace nearhop::cli
