// Internal: the stages of the job that exist only on several ranks. All are collective.
//
// The first rank reads the input into a graph store, and partitions it. Each rank then loads its
// own rows and ids, runs the method on them, and writes a shard.
#pragma once

#include <nearhop/jobs/embed/run.h>

namespace nearhop {

/// Throws for a method that needs the whole graph in one process.
void require_method_for_ranks(const Ranks& ranks, const std::string& name);

/// Throws OutOfMemory if the job has a limit, and some rank would pass it.
InputGraph own_part(const EmbedJob& job, EmbedRun& run, const InputGraph& whole,
                    ScratchFolder& scratch);

/// `own` has this rank's rows.
void publish_shards(const EmbedJob& job, EmbedRun& run, const InputGraph& part,
                    const EmbeddingSource& own);

/// The first rank calls `use` with a way to read the vectors of any nodes, and the others send it
/// those that it asks for.
using VectorSource = std::function<Tensor(std::int64_t begin, std::int64_t end)>;
void serve_vectors(const InputGraph& part, const TallMatrix& own,
                   const std::function<void(const VectorSource&)>& use);

}  // namespace nearhop
