// An HTML page that needs nothing but itself: no script, and no other file or network resource.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nearhop::cli {

/// Markup. Anything that is a plain string is text, and is escaped where it enters a page.
struct Html {
  std::string markup;
};

/// Cut to about `max_bytes`, with an ellipsis. Safe between tags and in quoted attributes.
std::string escaped(std::string_view text, std::size_t max_bytes = 400);

using Facts = std::vector<std::pair<std::string, std::string>>;

/// A row for each name and its value.
Html fact_table(const Facts& facts);

class Page {
 public:
  /// `headlines` are shown large, at the top.
  Page(std::string_view title, std::string_view subtitle, const Facts& headlines);

  /// Cards go two abreast, unless they are wide.
  void add_card(std::string_view heading, std::string_view note, const Html& body,
                bool is_wide = false);
  /// Whole or not at all.
  void write(const std::filesystem::path& path) const;

 private:
  std::string markup_;
};

}  // namespace nearhop::cli
