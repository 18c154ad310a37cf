// Internal: the memory that a tensor shares with its views.
#pragma once

#include <nearhop/engine/allocator.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace nearhop {

struct Storage {
  /// Null for a tensor that has only been recorded, until a plan finds it a place.
  std::byte* data = nullptr;
  std::int64_t bytes = 0;
  Device device;
  Buffer<std::byte> owned;
  bool is_borrowed = false;
  bool is_read_only = false;
  std::shared_ptr<const void> lender;
  std::atomic<std::uint64_t> version{0};

  // What plans need to know of a tensor that they did not make.
  std::atomic<bool> is_parameter{false};  // or was, until it was frozen
  std::atomic<bool> has_changed_under_a_plan{false};
  std::atomic<std::uint64_t> times_replaced{0};  // by set_data()

  bool has_memory() const { return data != nullptr; }

  void allocate(Allocator& allocator) {
    owned = Buffer<std::byte>(bytes, allocator);
    data = owned.data();
  }
};

}  // namespace nearhop
