// The flags that say how to read edge files, and the report of what was read.
#pragma once

#include <nearhop/datasets/input.h>

#include "command.h"

namespace nearhop::cli {

/// --source, --target, --weight, --header, --no-header, --delimiter, --comments, --no-comments,
/// --max-bad-rows, --rejects, --directed, --undirected and --bipartite.
void add_input_flags(CLI::App& app, InputOptions& options);

/// Throws if an output, or the rejects file, would replace one of the inputs or one another, or
/// would lie in an input folder and so be read by the next run.
void require_apart_from_input(const std::vector<std::filesystem::path>& outputs,
                              const InputPaths& inputs, const InputOptions& options);

/// Prints the assumptions on standard error.
void print_assumptions(const InputSummary& summary);

/// Holds "files" (each with "path", "bytes" and "hash"), "rows", "rejected_rows" and "assumptions".
Json input_json(const InputSummary& summary);

}  // namespace nearhop::cli
