#include "entry.h"

int main(int argc, char** argv) { return nearhop::cli::run_command(argc, argv); }
