// Internal: the files behind the paths of an input.
#pragma once

#include <nearhop/datasets/input.h>

namespace nearhop {

struct InputListing {
  InputPaths files;
  /// Those that might be data, but whose names say that they are not.
  InputPaths passed_over;
};

/// As input_files(), for a table.
InputListing list_input(const InputPaths& paths);

}  // namespace nearhop
