#include <nearhop/engine/page_pool.h>
#include <nearhop/engine/shape.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

namespace nearhop {
namespace {

std::int64_t bytes_to_next_huge_page(const std::byte* pointer) {
  const auto address = reinterpret_cast<std::intptr_t>(pointer);
  return round_up(address, PagePool::kHugePage) - address;
}

std::byte* map_huge_pages(std::int64_t bytes) {
  // mmap aligns to small pages only, so take one huge page more and trim both ends.
  void* const mapping = mmap(nullptr, bytes + PagePool::kHugePage, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::int64_t head = bytes_to_next_huge_page(static_cast<std::byte*>(mapping));
  std::byte* const begin = static_cast<std::byte*>(mapping) + head;
  if (head > 0) munmap(mapping, head);
  munmap(begin + bytes, PagePool::kHugePage - head);
  madvise(begin, bytes, MADV_HUGEPAGE);  // only advice: small pages work too
  return begin;
}

}  // namespace

void* PagePool::reuse(std::int64_t bytes) {
  bytes = round_up(bytes, granule_);
  const auto best = by_size_.lower_bound({bytes, nullptr});
  if (best == by_size_.end()) return nullptr;
  const auto [size, begin] = *best;
  erase(begin, size);
  insert(begin + bytes, size - bytes);
  used_ += bytes;
  peak_used_ = std::max(peak_used_, used_);
  return begin;
}

void* PagePool::map(std::int64_t bytes) {
  const std::int64_t mapped = round_up(bytes, kHugePage);
  const std::int64_t peak = std::max(peak_used_, used_ + mapped);
  shrink_cache_to(peak + peak / 8 - used_ - mapped);
  std::byte* const begin = map_huge_pages(mapped);
  if (begin == nullptr) return nullptr;
  insert(begin, mapped);
  return reuse(bytes);
}

void PagePool::give_back(void* pointer, std::int64_t bytes) {
  bytes = round_up(bytes, granule_);
  used_ -= bytes;
  insert(static_cast<std::byte*>(pointer), bytes);
}

void PagePool::release() {
  shrink_cache_to(0);
  peak_used_ = used_;
}

void PagePool::insert(std::byte* begin, std::int64_t bytes) {
  if (bytes == 0) return;
  if (const auto next = by_address_.find(begin + bytes); next != by_address_.end()) {
    bytes += next->second;
    erase(next->first, next->second);
  }
  if (const auto after = by_address_.lower_bound(begin); after != by_address_.begin()) {
    const auto [previous, size] = *std::prev(after);
    if (previous + size == begin) {
      erase(previous, size);
      begin = previous;
      bytes += size;
    }
  }
  by_address_.emplace(begin, bytes);
  by_size_.emplace(bytes, begin);
  cached_ += bytes;
}

void PagePool::erase(std::byte* begin, std::int64_t bytes) {
  by_address_.erase(begin);
  by_size_.erase({bytes, begin});
  cached_ -= bytes;
}

// Smallest first, since a large range can stand in for small ones.
void PagePool::shrink_cache_to(std::int64_t bytes) {
  if (cached_ <= bytes) return;
  const std::vector ranges(by_size_.lower_bound({kHugePage, nullptr}), by_size_.end());
  for (const auto& [size, begin] : ranges) {
    if (cached_ <= bytes) break;
    const std::int64_t head = bytes_to_next_huge_page(begin);
    const std::int64_t whole = (size - head) / kHugePage * kHugePage;
    if (whole == 0) continue;
    erase(begin, size);
    munmap(begin + head, whole);
    insert(begin, head);
    insert(begin + head + whole, size - head - whole);
  }
}

}  // namespace nearhop
