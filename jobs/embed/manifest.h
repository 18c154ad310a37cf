// Internal: the two written accounts of a job. embed.h declares the other.
#pragma once

#include <nearhop/jobs/embed/embed.h>
#include <nearhop/jobs/embed/scratch.h>

namespace nearhop {

/// All that decides the vectors before alignment, but for the input itself.
JobIdentity identity_of(const InputOptions& input, const MethodSettings& settings);

/// The files that an embedding was made from, and how they were read.
struct EmbeddedInput {
  std::vector<InputFile> files;
  InputOptions options;
};

/// From its manifest, if it has one that is about this very embedding.
std::optional<EmbeddedInput> embedded_input(const std::filesystem::path& embedding);

}  // namespace nearhop
