#include <nearhop/engine/allocator.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/page_pool.h>
#include <pthread.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <new>

namespace nearhop {
namespace {

#ifdef __SANITIZE_ADDRESS__
// AddressSanitizer finds overruns only in blocks that it allocated itself.
constexpr std::int64_t kSmallestPooled = std::numeric_limits<std::int64_t>::max();
#else
constexpr std::int64_t kSmallestPooled = 32 << 10;
#endif

// Asking the kernel what is available takes microseconds: too long for smaller blocks.
constexpr std::int64_t kSmallestChecked = 16 << 20;

constexpr std::align_val_t kAlignment{kCacheLine};

[[noreturn]] void refuse(std::string_view what, double bytes, std::int64_t room) {
  fail<OutOfMemory>("out of memory", "{} needs {}, and {} is available", what, format_bytes(bytes),
                    format_bytes(static_cast<double>(std::max<std::int64_t>(room, 0))));
}

class CpuAllocator final : public Allocator {
 public:
  // Never destroyed, because static tensors may be freed after it would be.
  static CpuAllocator& instance() {
    static CpuAllocator* const allocator = [] {
      auto* const created = new CpuAllocator;
      // A child must not inherit the lock from a thread that the fork left behind.
      constexpr auto kUnlock = [] { instance().mutex_.unlock(); };
      pthread_atfork([] { instance().mutex_.lock(); }, kUnlock, kUnlock);
      return created;
    }();
    return *allocator;
  }

  void* allocate(std::int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    void* pointer = bytes >= kSmallestPooled ? pool_for(bytes).reuse(bytes) : nullptr;
    if (pointer == nullptr) pointer = allocate_fresh(bytes);
    used_ += bytes;
    peak_ = std::max(peak_, used_);
    return pointer;
  }

  void deallocate(void* pointer, std::int64_t bytes) noexcept override {
    const std::scoped_lock lock(mutex_);
    used_ -= bytes;
    if (bytes >= kSmallestPooled) {
      pool_for(bytes).give_back(pointer, bytes);
    } else {
      ::operator delete(pointer, kAlignment);
    }
  }

  MemoryUse use() {
    const std::scoped_lock lock(mutex_);
    return {used_, peak_, medium_.cached_bytes() + large_.cached_bytes()};
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    medium_.release();
    large_.release();
    peak_ = used_;
  }

 private:
  // Two pools, so that a small long-lived block cannot split a large range.
  PagePool& pool_for(std::int64_t bytes) { return bytes < PagePool::kHugePage ? medium_ : large_; }

  // Linux grants more than it has and kills the process later, so the check has to be ours.
  void* allocate_fresh(std::int64_t bytes) {
    const auto room = [&] {
      const std::int64_t unclaimed = memory_limit() - used_ - large_.cached_bytes();
      return bytes < kSmallestChecked ? unclaimed : std::min(unclaimed, available_memory());
    };
    if (bytes > room()) {
      large_.release();
      if (bytes > room()) refuse("an array", static_cast<double>(bytes), room());
    }
    void* const pointer = bytes >= kSmallestPooled ? pool_for(bytes).map(bytes)
                                                   : operator new(bytes, kAlignment, std::nothrow);
    if (pointer == nullptr) {
      fail<OutOfMemory>("out of memory", "the system refused an array of {}",
                        format_bytes(static_cast<double>(bytes)));
    }
    return pointer;
  }

  std::mutex mutex_;
  PagePool medium_{4 << 10};
  PagePool large_{PagePool::kHugePage};
  std::int64_t used_ = 0;
  std::int64_t peak_ = 0;
};

}  // namespace

Allocator& default_allocator(Device device) {
  require_available(device);
  return CpuAllocator::instance();
}

MemoryUse memory_use() { return CpuAllocator::instance().use(); }

void release_cached_memory() { CpuAllocator::instance().release(); }

std::int64_t memory_room() {
  const MemoryUse use = memory_use();
  return std::min(memory_limit() - use.used_bytes, available_memory() + use.cached_bytes);
}

void require_memory(std::string_view what, double bytes) {
  const std::int64_t room = memory_room();
  if (bytes > static_cast<double>(room)) refuse(what, bytes, room);
}

}  // namespace nearhop
