// Internal: makes a table of ids from ids that come one by one, and already in order.
#pragma once

#include <nearhop/graph/ids.h>

#include <string>
#include <vector>

namespace nearhop {

class IdList {
 public:
  void add(std::string_view id, Side side) {
    offsets_.push_back(std::ssize(text_.append(id)));
    num_sources_ += side == Side::kSource ? 1 : 0;
  }

  Ids finish(bool is_bipartite) && {
    const auto list = std::make_shared<const IdList>(std::move(*this));
    return {list->offsets_, list->text_.data(),
            is_bipartite ? std::optional(list->num_sources_) : std::nullopt, list};
  }

 private:
  std::vector<std::int64_t> offsets_{0};
  std::string text_;
  std::int64_t num_sources_ = 0;
};

}  // namespace nearhop
