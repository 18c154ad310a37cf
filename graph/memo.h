// Remembers what has been derived from an immutable object, so that callers can ask every time and
// pay once.
#pragma once

#include <nearhop/engine/context.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <type_traits>
#include <utility>

namespace nearhop {

/// Thread-safe. A remembered value must not hold its owner, or neither would ever be freed.
class Memo {
 public:
  /// The value remembered under a literal `name` and `variant`, from `make` at the first call.
  template <class Make>
  const auto& get(std::string_view name, std::int64_t variant, const Make& make) const {
    using Value = std::invoke_result_t<Make>;
    Entry& entry = find(name, variant);
    // A lock per entry, since making one value may ask for another.
    const std::scoped_lock lock(entry.mutex);
    if (entry.value == nullptr) {
      // The value outlives this call, and so maybe any allocator that the caller has put in place.
      const ContextScope lasting({Stream{}, default_allocator()});
      entry.value = std::make_shared<const Value>(make());
    }
    return *static_cast<const Value*>(entry.value.get());
  }

  template <class Make>
  const auto& get(std::string_view name, const Make& make) const {
    return get(name, 0, make);
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::shared_ptr<const void> value;
  };

  Entry& find(std::string_view name, std::int64_t variant) const {
    const std::scoped_lock lock(mutex_);
    return entries_[{name, variant}];
  }

  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string_view, std::int64_t>, Entry> entries_;
};

}  // namespace nearhop
