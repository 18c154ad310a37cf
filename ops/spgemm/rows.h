// Internal: the rows of a graph that is being made, and what makes them.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/graph/structure.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace nearhop {

/// An uninitialised array that grows on demand, and keeps its contents when it does.
template <class T>
class Scratch {
 public:
  explicit Scratch(const Context& context) : context_(context) {}

  T* reserve(std::int64_t size) {
    if (size > buffer_.size()) [[unlikely]] {
      Buffer<T> larger = context_.scratch<T>(std::max({size, 2 * buffer_.size(), kSmallest}));
      std::ranges::copy(buffer_, larger.begin());
      buffer_ = std::move(larger);
    }
    return data();
  }
  T* data() const { return buffer_.data(); }
  T& operator[](std::int64_t index) const { return buffer_[index]; }

 private:
  static constexpr std::int64_t kSmallest = 128;

  Context context_;
  Buffer<T> buffer_;
};

/// A place among a graph's entries. `weight` is null where only the sources are wanted.
template <class T>
struct Entries {
  Entries operator+(std::int64_t count) const {
    return {src + count, weight != nullptr ? weight + count : nullptr};
  }
  /// `to` may overlap these entries, if it lies before them.
  void copy_to(Entries to, std::int64_t count) const {
    if (to.src == src) return;
    std::copy(src, src + count, to.src);
    if (to.weight != nullptr) std::copy(weight, weight + count, to.weight);
  }

  NodeId* src;
  T* weight;
};

/// Its sources increase strictly.
template <class T>
struct Row {
  Entries<T> entries;
  std::int64_t size;
};

template <class T>
class EntryScratch {
 public:
  explicit EntryScratch(const Context& context) : src_(context), weight_(context) {}

  Entries<T> reserve(std::int64_t size, bool with_weights) {
    return {src_.reserve(size), with_weights ? weight_.reserve(size) : nullptr};
  }

 private:
  Scratch<NodeId> src_;
  Scratch<T> weight_;
};

struct RowRange {
  std::int64_t begin;
  std::int64_t end;
};

/// Vector stores may overwrite this many entries beyond the end of a row.
inline constexpr std::int64_t kRowSlack = 16;

/// Computes any row on request. Each thread has its own.
template <class T>
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// In the source's own memory, which the caller may edit until its next request.
  virtual Row<T> row(std::int64_t dst, bool with_weights) = 0;

  /// These two are for a source that has a faster way. `sizes` gets a number for each of the rows.
  virtual void count(RowRange rows, std::int64_t* sizes) {
    for (std::int64_t dst = rows.begin; dst < rows.end; ++dst) *sizes++ = row(dst, false).size;
  }
  /// Writes the rows end to end, and may overwrite kRowSlack entries after them.
  virtual void write(RowRange rows, Entries<T> out) { write_exactly(rows, out); }

  /// For rows that have not been counted: lays them end to end in `stage`, and returns their total.
  virtual std::int64_t make(RowRange rows, bool with_weights, EntryScratch<T>& stage,
                            std::int64_t* sizes) {
    std::int64_t total = 0;
    for (std::int64_t dst = rows.begin; dst < rows.end; ++dst) {
      const Row<T> made = row(dst, with_weights);
      made.entries.copy_to(stage.reserve(total + made.size, with_weights) + total, made.size);
      total += * sizes++ = made.size;
    }
    return total;
  }

  void write_exactly(RowRange rows, Entries<T> out) {
    for (std::int64_t dst = rows.begin; dst < rows.end; ++dst) {
      const Row<T> made = row(dst, out.weight != nullptr);
      made.entries.copy_to(out, made.size);
      out = out + made.size;
    }
  }
};

/// std::lower_bound, in time that grows with the logarithm of the distance to the answer.
inline const NodeId* gallop(const NodeId* first, const NodeId* last, NodeId node) {
  std::int64_t step = 1;
  for (; step <= last - first && first[step - 1] < node; step *= 2) first += step;
  return std::lower_bound(first, first + std::min<std::int64_t>(step - 1, last - first), node);
}

}  // namespace nearhop
