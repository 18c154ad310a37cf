// Remembers what has been derived from an immutable object, so that callers can ask every time and
// pay once.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>

namespace nearhop {

/// Safe across threads and forks. A value must not hold its owner, or neither would ever be freed.
class Memo {
 public:
  Memo() = default;
  Memo(const Memo&) = delete;
  Memo& operator=(const Memo&) = delete;
  ~Memo();

  /// The value remembered under a literal `name` and `variant`, from `make` at the first call.
  /// Other threads that ask for it meanwhile wait.
  template <class Make>
  const auto& get(std::string_view name, std::int64_t variant, const Make& make) const {
    using Value = std::invoke_result_t<Make>;
    return *static_cast<const Value*>(
        get_erased(name, variant, [&] { return std::make_shared<const Value>(make()); }));
  }

  template <class Make>
  const auto& get(std::string_view name, const Make& make) const {
    return get(name, 0, make);
  }

 private:
  struct Entry;

  Entry& entry_for(std::string_view name, std::int64_t variant) const;
  const void* get_erased(std::string_view name, std::int64_t variant,
                         const std::function<std::shared_ptr<const void>()>& make) const;

  mutable std::atomic<Entry*> newest_{nullptr};
};

}  // namespace nearhop
