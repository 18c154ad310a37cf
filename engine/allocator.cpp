#include <nearhop/engine/allocator.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/gpu/runtime.h>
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
// AddressSanitizer finds overruns only in blocks that it allocated itself, at their exact size.
constexpr std::int64_t kSmallestPooled = std::numeric_limits<std::int64_t>::max();
constexpr std::align_val_t kAlignment{kCacheLine};

void* allocate_small(std::int64_t bytes) { return operator new(bytes, kAlignment, std::nothrow); }
void free_small(void* pointer) { operator delete(pointer, kAlignment); }
#else
constexpr std::int64_t kSmallestPooled = 32 << 10;

// glibc's own aligned blocks bypass its caches and leave slivers to be merged, which is a fifth of
// a tiny op's time. Here the byte before a block tells how far it was moved.
void* allocate_small(std::int64_t bytes) {
  auto* const start = static_cast<std::uint8_t*>(operator new(bytes + kCacheLine, std::nothrow));
  if (start == nullptr) return nullptr;
  const std::int64_t shift = kCacheLine - reinterpret_cast<std::intptr_t>(start) % kCacheLine;
  start[shift - 1] = static_cast<std::uint8_t>(shift);
  return start + shift;
}

void free_small(void* pointer) {
  auto* const block = static_cast<std::uint8_t*>(pointer);
  operator delete(block - block[-1]);
}
#endif

// Asking the kernel what is available takes microseconds: too long for smaller blocks.
constexpr std::int64_t kSmallestChecked = 16 << 20;

class CpuAllocator final : public MemoryPool {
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
      free_small(pointer);
    }
  }

  MemoryUse use() override {
    const std::scoped_lock lock(mutex_);
    return {used_, peak_, medium_.cached_bytes() + large_.cached_bytes()};
  }

  void release() override {
    const std::scoped_lock lock(mutex_);
    medium_.release();
    large_.release();
    peak_ = used_;
  }

  std::int64_t room() override {
    const MemoryUse now = use();
    return std::min(memory_limit() - now.used_bytes, available_memory() + now.cached_bytes);
  }

 private:
  // Two pools, so that a small long-lived block cannot split a large range.
  PagePool& pool_for(std::int64_t bytes) { return bytes < PagePool::kHugePage ? medium_ : large_; }

  // Linux grants more than it has and kills the process later, so the check has to be ours.
  void* allocate_fresh(std::int64_t bytes) {
    const auto fresh_room = [&] {
      const std::int64_t unclaimed = memory_limit() - used_ - large_.cached_bytes();
      return bytes < kSmallestChecked ? unclaimed : std::min(unclaimed, available_memory());
    };
    if (bytes > fresh_room()) {
      large_.release();
      if (bytes > fresh_room()) refuse_memory("an array", static_cast<double>(bytes), fresh_room());
    }
    void* const pointer =
        bytes >= kSmallestPooled ? pool_for(bytes).map(bytes) : allocate_small(bytes);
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

MemoryPool& default_allocator(Device device) {
  require_available(device);
  if constexpr (kHasGpu) {
    if (!device.is_cpu()) return gpu::memory_pool(device);
  }
  return CpuAllocator::instance();
}

void require_memory(std::string_view what, double bytes, Device device) {
  const std::int64_t room = memory_room(device);
  if (bytes > static_cast<double>(room)) refuse_memory(what, bytes, room, device);
}

void refuse_memory(std::string_view what, double bytes, std::int64_t room, Device device) {
  fail<OutOfMemory>(device.is_cpu() ? "out of memory" : fmt::format("out of memory on {}", device),
                    "{} needs {}, and {} is available", what, format_bytes(bytes),
                    format_bytes(static_cast<double>(std::max<std::int64_t>(room, 0))));
}

}  // namespace nearhop
