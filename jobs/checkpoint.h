// Internal: a run between two epochs, as one safetensors file.
#pragma once

#include <nearhop/jobs/data.h>
#include <nearhop/jobs/history.h>
#include <nearhop/jobs/ranks/ranks.h>

namespace nearhop {

/// Adds the data's fingerprint to the identity, if there is a path.
void identify_data(Checkpointing& where, const Data& data, const Ranks& ranks = alone());

void save_checkpoint(const Checkpointing& where, const Module& model, const Optimizer& optimizer,
                     const History& history);

/// Loads the file if there is one, and then also sets the random state. `history` must be empty.
/// Throws FileError for a file that is damaged, is no checkpoint, or is another run's. Collective:
/// only the first rank need see the file.
void resume_from_checkpoint(const Checkpointing& where, const Ranks& ranks, Module& model,
                            Optimizer& optimizer, History& history);

}  // namespace nearhop
