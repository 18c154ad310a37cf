// The page of `embed --report`.
#pragma once

#include <nearhop/jobs/embed/embed.h>

namespace nearhop::cli {

/// Takes what EmbedJob::inspect is given.
void write_embed_page(const std::filesystem::path& path, const EmbeddingSource& embedding,
                      const DegreeSource& degrees, const EmbedReport& report);

}  // namespace nearhop::cli
