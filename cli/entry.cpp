// Parses the flags, runs one subcommand, and turns errors into exit statuses.
#include "entry.h"

#include <nearhop/engine/error.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/ranks/job.h>

#include <array>
#include <iostream>

#include "command.h"

namespace nearhop::cli {
namespace {

enum ExitStatus : std::uint8_t { kDone = 0, kFailed = 1, kBadRequest = 2 };

ExitStatus complain(ExitStatus status, std::string_view message) {
  if (world().size() > 1) abort_job(status, message);
  std::cerr << "nearhop: error: " << message << '\n';
  return status;
}

ExitStatus usage_error(const CLI::App& app, std::string message) {
  const auto chosen = app.get_subcommands();
  if (chosen.empty()) {
    const auto rest = app.remaining();
    message = rest.empty() ? "expected a command" : "expected a command, found '" + rest[0] + "'";
  }
  const std::string command = chosen.empty() ? "" : " " + chosen[0]->get_name();
  return complain(kBadRequest, message + " (see 'nearhop" + command + " --help')");
}

ExitStatus parse_and_run(int argc, const char* const* argv) {
  join_job();
  // The first rank speaks for all.
  const bool speaks = world().is_first();
  if (!speaks) std::cerr.setstate(std::ios::badbit);

  CLI::App app("Trains graph neural networks, fast.", "nearhop");
  app.set_version_flag("--version", "nearhop " NEARHOP_VERSION);
  app.require_subcommand(1);
  app.footer(
      "Start with:\n  nearhop generate -o graph.npz && nearhop train graph.npz\n\n"
      "Exit status: 0 done; 2 bad usage or input, or too large a request; 1 anything else.");
  int threads = 0;
  bool json = false;
  const std::array commands{add_train(app),     add_predict(app),  add_embed(app),
                            add_evaluate(app),  add_split(app),    add_convert(app),
                            add_partition(app), add_generate(app), add_info(app)};
  for (const Command& command : commands) {
    command.app
        ->add_option("--threads", threads, "Number of threads; 0 for all that the process may use")
        ->transform(whole_number(0, kMaxThreads))
        ->capture_default_str();
    command.app->add_flag("--json", json, "Print the result as one JSON object");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    leave_job();
    if (speaks) app.exit(request);
    return kDone;
  } catch (const CLI::ParseError& error) {
    return usage_error(app, error.what());
  }

  const Command& chosen =
      *std::ranges::find_if(commands, [](const Command& command) { return command.app->parsed(); });
  if (world().size() > 1 && !chosen.runs_on_ranks) {
    return complain(kBadRequest, "'" + chosen.app->get_name() +
                                     "' runs as one process, but was started as " +
                                     std::to_string(world().size()) + " ranks");
  }
  // Several ranks have been given their shares already.
  if (threads > 0 || world().size() == 1) set_num_threads(threads);
  const Report report = chosen.run();
  leave_job();
  if (!speaks) return kDone;
  // A path need not be valid UTF-8.
  std::cout << (json ? report.json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'
                     : report.text);
  if (!std::cout.flush()) return complain(kFailed, "cannot write to standard output");
  return report.json.value("passed", true) ? kDone : complain(kFailed, "a score is too low");
}

}  // namespace

int run_command(int argc, const char* const* argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const InvalidArgument& error) {
    return complain(kBadRequest, error.what());
  } catch (const FileError& error) {
    return complain(kBadRequest, error.what());
  } catch (const OutOfMemory& error) {
    return complain(kBadRequest, error.what());
  } catch (const std::bad_alloc&) {
    return complain(kBadRequest, "out of memory");
  } catch (const std::exception& error) {
    return complain(kFailed, error.what());
  }
}

}  // namespace nearhop::cli
