// Internal: lets the first rank speak for a refusal on any.
#pragma once

#include <nearhop/jobs/ranks/ranks.h>

#include <functional>

namespace nearhop {

/// Collective. Runs `check`, which must make no collective call, on each rank. If it throws for bad
/// input or too little memory on any, the first rank throws, and the others wait to be ended. So
/// the first always gets to clear the job's scratch folder.
void check_together(const Ranks& ranks, const std::function<void()>& check);

}  // namespace nearhop
