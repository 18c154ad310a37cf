#include <nearhop/datasets/table/assumptions.h>

#include <algorithm>

namespace nearhop::table {

void Assumptions::add_sentence(std::string_view kind, std::string sentence) {
  const auto found = std::ranges::find(entries_, kind, &Entry::kind);
  if (found != entries_.end()) {
    ++found->repeats;
  } else {
    entries_.push_back({kind, std::move(sentence)});
  }
}

std::vector<std::string> Assumptions::sentences() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& [kind, sentence, repeats] : entries_) {
    all.push_back(repeats == 0 ? sentence
                               : fmt::format("{} (likewise for {} more file{})", sentence, repeats,
                                             repeats == 1 ? "" : "s"));
  }
  return all;
}

}  // namespace nearhop::table
