#include <nearhop/engine/error.h>
#include <nearhop/jobs/embed/together.h>

namespace nearhop {
namespace {

std::string refusal_of(const std::function<void()>& check) try {
  check();
  return "";
} catch (const InvalidArgument& error) {
  return error.what();
} catch (const FileError& error) {
  return error.what();
} catch (const OutOfMemory& error) {
  return error.what();
}

}  // namespace

void check_together(const Ranks& ranks, const std::function<void()>& check) {
  if (ranks.is_first()) check();
  for (const std::string& refusal : ranks.all_gather(ranks.is_first() ? "" : refusal_of(check))) {
    if (ranks.is_first() && !refusal.empty()) throw InvalidArgument(refusal);
  }
  ranks.barrier();
}

}  // namespace nearhop
