// Data for a job of several ranks: for each a part of one graph, or the whole of anything.
//
// All of these are collective, and for one rank give the data as it is.
#pragma once

#include <nearhop/jobs/data.h>
#include <nearhop/jobs/ranks/ranks.h>
#include <nearhop/models/architecture.h>

namespace nearhop {

/// Of one graph with features, this rank's own nodes and the edges into them (see Dataset::whole).
/// The first rank reads the files, and passes the features on without ever holding them all. Any
/// other data is read as by read_whole_data(). `partition` is as for share_partition().
Data read_part(const Ranks& ranks, const std::filesystem::path& path,
               const DataOptions& options = {}, const std::filesystem::path& partition = {});

/// read_data() on each rank. Throws FileError unless all of them find the same data.
Data read_whole_data(const Ranks& ranks, const std::filesystem::path& path,
                     const DataOptions& options = {});

/// This rank's part of what the first one passes.
Dataset take_part(const Ranks& ranks, const Dataset& whole);

/// Whether that model can take a part for a graph. The second throws if not, and says why.
bool runs_on_parts(ModelKind kind);
void require_runs_on_parts(ModelKind kind);

}  // namespace nearhop
