// Internal: a cache of huge-page mappings.
//
// Faulting in fresh pages costs about as much as the kernel that fills them, so freed ranges are
// kept, merged with their neighbours and handed out again by best fit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace nearhop {

/// Not thread-safe: the allocator that owns a pool locks it.
class PagePool {
 public:
  static constexpr std::int64_t kHugePage = 2 << 20;

  /// Sizes are rounded up to `granule`, which divides kHugePage.
  explicit PagePool(std::int64_t granule) : granule_(granule) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool() { release(); }

  /// A cached range, or null if none is large enough.
  void* reuse(std::int64_t bytes);
  /// A fresh range, or null if the system refuses. First unmaps as much of the cache as it takes to
  /// keep the pool within an eighth of the most that was ever in use.
  void* map(std::int64_t bytes);
  void give_back(void* pointer, std::int64_t bytes);
  /// Unmaps every whole huge page that is cached.
  void release();

  std::int64_t cached_bytes() const { return cached_; }

 private:
  void insert(std::byte* begin, std::int64_t bytes);
  void erase(std::byte* begin, std::int64_t bytes);
  void shrink_cache_to(std::int64_t bytes);

  std::int64_t granule_;
  std::int64_t used_ = 0;
  std::int64_t peak_used_ = 0;
  std::int64_t cached_ = 0;
  std::map<std::byte*, std::int64_t> by_address_;
  std::set<std::pair<std::int64_t, std::byte*>> by_size_;
};

}  // namespace nearhop
