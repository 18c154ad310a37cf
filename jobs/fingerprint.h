// Internal: short digests, which guard against mistakes and not against an adversary.
#pragma once

#include <nearhop/jobs/data.h>
#include <nearhop/jobs/ranks/ranks.h>
#include <nearhop/models/module.h>

namespace nearhop {

/// Collective for a part, and then that of the whole, however it was divided.
std::string fingerprint(const Ranks& ranks, const Data& data);

/// Of its state_dict().
std::string fingerprint(const Module& model);

/// Collective. Throws FileError, naming `path`, unless all ranks give one fingerprint.
void require_same_contents(const Ranks& ranks, const std::filesystem::path& path,
                           const std::string& own);

}  // namespace nearhop
