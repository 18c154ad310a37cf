#include <csignal>

#include "entry.h"

int main(int argc, char** argv) {
  // A limit on the size of files is then an error like a full disk, which leaves nothing behind.
  std::signal(SIGXFSZ, SIG_IGN);
  return nearhop::cli::run_command(argc, argv);
}
