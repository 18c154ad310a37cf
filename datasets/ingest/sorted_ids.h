// Internal: where the text of distinct ids is kept while they are collected, and their sorting.
#pragma once

#include <nearhop/engine/allocator.h>
#include <nearhop/graph/ids.h>

#include <cstring>
#include <string_view>
#include <vector>

namespace nearhop {

/// Points at a provisional number, a length and the text, one after another.
class StoredId {
 public:
  static constexpr std::int64_t kPrefixBytes = 6;

  StoredId() = default;
  explicit StoredId(const char* address) : address_(address) {}

  const char* address() const { return address_; }
  std::uint32_t number() const { return field<std::uint32_t>(0); }
  std::string_view text() const { return {address_ + kPrefixBytes, field<std::uint16_t>(4)}; }
  void prefetch(std::size_t length = 16) const {
    // Without this, GCC deletes a function that does nothing but prefetch.
    asm volatile("");
    __builtin_prefetch(address_);
    __builtin_prefetch(address_ + kPrefixBytes + length - 1);
  }

 private:
  template <class T>
  T field(std::int64_t at) const {
    T value;
    std::memcpy(&value, address_ + at, sizeof value);
    return value;
  }

  const char* address_;
};

/// Ids in pages that never move. Eight bytes may be read past the end of any.
class IdPages {
 public:
  StoredId add(std::string_view id, std::uint32_t number);

  std::int64_t size() const { return size_; }
  std::int64_t text_bytes() const { return text_bytes_; }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Page& page : pages_) {
      for (std::int64_t at = 0; at < page.used;) {
        const StoredId id(page.bytes.data() + at);
        at += StoredId::kPrefixBytes + std::ssize(id.text());
        visit(id);
      }
    }
  }

 private:
  struct Page {
    Buffer<char> bytes;
    std::int64_t used = 0;
  };

  std::vector<Page> pages_;
  std::int64_t size_ = 0;
  std::int64_t text_bytes_ = 0;
};

/// Distinct ids in the order of an Ids table, each with its provisional number.
class SortedIds {
 public:
  /// An id, and eight bytes of it that are next to be compared.
  struct Entry {
    std::uint64_t key;
    StoredId id;
  };

  /// Those in pages[first_target] and after are targets. No number reaches `number_limit`.
  SortedIds(std::vector<IdPages> pages, std::int64_t first_target, std::int64_t number_limit);

  std::int64_t size() const { return entries_.size(); }
  std::int64_t num_sources() const { return num_sources_; }
  std::int64_t text_bytes() const { return text_bytes_; }
  std::int64_t number_limit() const { return number_limit_; }

  /// For reading in order: it prefetches an id that is further on.
  StoredId operator[](std::int64_t rank) const {
    entries_[std::min(rank + 16, size() - 1)].id.prefetch();
    return entries_[rank].id;
  }

  static std::int64_t peak_bytes(std::int64_t num_ids, std::int64_t text_bytes);

 private:
  std::vector<IdPages> pages_;
  Buffer<Entry> entries_;
  std::int64_t num_sources_ = 0;
  std::int64_t text_bytes_ = 0;
  std::int64_t number_limit_;
};

}  // namespace nearhop
