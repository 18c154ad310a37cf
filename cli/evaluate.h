// The commands that judge an embedding, and that set links aside for that.
#pragma once

#include "command.h"

namespace nearhop::cli {

Command add_evaluate(CLI::App& parent);
Command add_split(CLI::App& parent);

}  // namespace nearhop::cli
