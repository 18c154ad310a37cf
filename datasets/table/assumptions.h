// Internal: what a reader tells the user about its guesses.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

namespace nearhop::table {

/// Each form of message is told once, however many files it is made for.
class Assumptions {
 public:
  template <class... Args>
  void add(std::string_view where, fmt::format_string<Args...> message, Args&&... args) {
    const fmt::string_view kind = message;
    add_sentence({kind.data(), kind.size()},
                 fmt::format("{}: {}", where, fmt::format(message, std::forward<Args>(args)...)));
  }
  std::vector<std::string> sentences() const;

 private:
  struct Entry {
    std::string_view kind;
    std::string sentence;
    std::int64_t repeats = 0;
  };

  void add_sentence(std::string_view kind, std::string sentence);

  std::vector<Entry> entries_;
};

}  // namespace nearhop::table
