// The nearhop command's one entry point, for the native program and for the Python package's.
#pragma once

namespace nearhop::cli {

/// Takes main's arguments, and returns the exit status. Errors go to standard error.
int run_command(int argc, const char* const* argv);

}  // namespace nearhop::cli
