// Internal: the two written accounts of a job. embed.h declares the other.
#pragma once

#include <nearhop/jobs/embed/embed.h>
#include <nearhop/jobs/embed/scratch.h>

namespace nearhop {

/// All that decides the vectors before alignment, but for the input itself.
JobIdentity identity_of(const InputOptions& input, const MethodSettings& settings);

}  // namespace nearhop
