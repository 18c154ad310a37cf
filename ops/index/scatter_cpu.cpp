// Each thread owns a range of the groups, reads the whole index, and takes the rows that fall to
// it. A group then gets its rows in their given order at any thread count, with no sorting and no
// atomics. Where the groups are few, parts of the index are summed apart instead.
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/random.h>
#include <nearhop/ops/index/direct.h>
#include <nearhop/ops/index/kernels.h>
#include <nearhop/ops/index/loops.h>

#include <array>
#include <bit>
#include <cstring>
#include <limits>

namespace nearhop::cpu {
namespace {

constexpr std::int64_t kChunk = 2048;
// For each thread, or reading the index would be most of its work.
constexpr std::int64_t kLeastColsPerOwner = 4;

using Index = std::span<const std::int64_t>;

// Sorted, and decided by the data alone.
std::vector<std::int64_t> sample_of(Index index, std::int64_t size) {
  std::vector<std::int64_t> sample(size);
  for (std::int64_t i = 0; i < size; ++i) {
    sample[i] =
        index[i * std::ssize(index) / size + RandomKey(0).below(i, std::ssize(index) / size)];
  }
  std::ranges::sort(sample);
  return sample;
}

// The groups that have thousands of rows, in ascending order.
std::vector<std::int64_t> crowded_groups(Index index) {
  constexpr std::int64_t kMostTerms = 4096;
  const std::int64_t count = std::ssize(index);
  if (count <= kMostTerms) return {};
  const auto sample = sample_of(index, std::min<std::int64_t>(count / 512, 1024));
  const std::int64_t run = std::max<std::int64_t>(4, kMostTerms * std::ssize(sample) / count);
  std::vector<std::int64_t> crowded;
  for (std::int64_t i = run - 1; i < std::ssize(sample); ++i) {
    const bool is_known = !crowded.empty() && crowded.back() == sample[i];
    if (sample[i] == sample[i + 1 - run] && !is_known) crowded.push_back(sample[i]);
  }
  return crowded;
}

// Some rows of a chunk, and their groups.
struct Chosen {
  template <class Void>
  BasicRows<Void> rows_of(const BasicRows<Void>& all) const {
    if (rows == nullptr) return all.from(begin);
    return {all.matrix, all.cols, all.dtype, rows, all.is_scattered};
  }
  template <class Void>
  BasicRows<Void> groups_of(const BasicRows<Void>& all) const {
    return {all.matrix, all.cols, all.dtype, groups, all.is_scattered};
  }

  std::int64_t count;
  std::int64_t begin;
  const std::int64_t* rows;  // null if they are all those from `begin` on
  const std::int64_t* groups;
};

// The groups from `first` up to `end`.
struct Share {
  template <class Body>
  void for_each_chunk(Index index, const Body& body) const {
    std::array<std::int64_t, kChunk> rows;
    std::array<std::int64_t, kChunk> groups;
    for (std::int64_t begin = 0; begin < std::ssize(index); begin += kChunk) {
      const Index chunk = index.subspan(begin, std::min(kChunk, std::ssize(index) - begin));
      if (is_all || are_within(chunk, first, end - 1)) {
        body(Chosen{std::ssize(chunk), begin, nullptr, chunk.data()});
        continue;
      }
      const auto size = static_cast<std::uint64_t>(end - first);
      std::int64_t count = 0;
      for (std::int64_t i = 0, low = first; i < std::ssize(chunk); ++i) {
        const std::int64_t group = chunk[i];
        rows[count] = begin + i;
        groups[count] = group;
        count += static_cast<std::uint64_t>(group - low) < size ? 1 : 0;
      }
      if (count > 0) body(Chosen{count, begin, rows.data(), groups.data()});
    }
  }

  std::int64_t first;
  std::int64_t end;
  bool is_all;
};

// The shares get about as many rows each.
void for_each_share(Index index, std::int64_t size, std::int64_t cols,
                    const std::function<void(const Share&)>& work) {
  const std::int64_t useful =
      std::min({cols / kLeastColsPerOwner, std::ssize(index) / grain_for(cols) / 3, size});
  const std::int64_t owners = useful > 1 ? std::min<std::int64_t>(useful, num_threads()) : 1;
  if (owners == 1) return work({0, size, true});
  const auto sample = sample_of(index, std::min(64 * owners, std::ssize(index)));
  const auto bound = [&](std::int64_t owner) {
    if (owner == 0 || owner == owners) return owner == 0 ? 0 : size;
    return sample[(std::ssize(sample) - 1) * owner / owners] + 1;
  };
  run_workers(owners, [&](TaskQueue& queue) {
    while (const auto owner = queue.next()) work({bound(*owner), bound(*owner + 1), false});
  });
}

std::int64_t row_bytes(const MutableRows& rows) {
  return rows.cols * static_cast<std::int64_t>(size_of(rows.dtype));
}

void clear_rows(const MutableRows& rows, std::int64_t first, std::int64_t end) {
  std::memset(rows.from(first).matrix.data, 0, (end - first) * row_bytes(rows));
}

void add_rows(std::int64_t count, const MutableRows& total, const Rows& x) {
  combine({total.dtype, Combine::kAdd, count, total, total, x});
}

void fold_chunk(Reduce reduce, const Chosen& chosen, const MutableRows& total, const Rows& x) {
  const MutableRows to = chosen.groups_of(total);
  const Rows from = chosen.rows_of(x);
  if (x.dtype != DType::kFloat32) return add_rows(chosen.count, to, from);  // only ever summed
  // In memory, each step on one narrow row would wait for the one before. No thread splits these.
  const std::int64_t group = chosen.groups[0];
  if (x.cols < 2 * kLeastColsPerOwner && group == chosen.groups[chosen.count - 1] &&
      are_within(Index(chosen.groups, chosen.count), group, group)) {
    std::array<float, kNarrowCols> result;
    const MutableRows row{{result.data(), x.cols}, x.cols, x.dtype};
    const std::array<std::int64_t, 2> offsets{0, chosen.count};
    fold_segments({reduce, 1, offsets.data(), from, row});
    return fold_rows(reduce, 1, to, row);
  }
  fold_rows(reduce, chosen.count, to, from);
}

// One running sum would lose the small terms of a crowded group, so after each chunk its sum is
// carried elsewhere and starts again.
void add_share(const Share& share, Index index, Index crowded, const MutableRows& total,
               const Rows& x) {
  const Index own(std::ranges::lower_bound(crowded, share.first),
                  std::ranges::lower_bound(crowded, share.end));
  std::vector<std::byte> memory(own.size() * row_bytes(total));
  const MutableRows carried{{memory.data(), total.cols}, total.cols, total.dtype};
  const MutableRows running{total.matrix, total.cols, total.dtype, own.data()};
  share.for_each_chunk(index, [&](const Chosen& chosen) {
    fold_chunk(Reduce::kSum, chosen, total, x);
    add_rows(std::ssize(own), carried, running);
    for (const std::int64_t group : own) clear_rows(total, group, group + 1);
  });
  add_rows(std::ssize(own), running, carried);
}

void sum_by_index(Index index, std::int64_t size, MutableRows total, Rows x, bool clears) {
  constexpr std::int64_t kMostParts = 16;
  constexpr std::int64_t kRowsPerGroup = 16;  // at least, in each part
  const std::int64_t count = std::ssize(index);
  const std::vector<std::int64_t> crowded = crowded_groups(index);
  total.is_scattered = x.is_scattered = is_far(size, total);
  const std::int64_t most = count / std::max(kRowsPerGroup * size, grain_for(x.cols));
  if (most < 2 || total.is_scattered) {
    return for_each_share(index, size, x.cols, [&](const Share& share) {
      if (clears) clear_rows(total, share.first, share.end);
      add_share(share, index, crowded, total, x);
    });
  }
  const auto parts = static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::min(most, kMostParts))));
  const Buffer<std::byte> memory((parts - 1) * size * row_bytes(total));
  const auto sums_of = [&](std::int64_t part) {
    const MutableRows others{{memory.data(), total.cols}, total.cols, total.dtype};
    return part == 0 ? total : others.from((part - 1) * size);
  };
  run_workers(parts, [&](TaskQueue& queue) {
    while (const auto part = queue.next()) {
      const std::int64_t begin = count * *part / parts;
      const Index own = index.subspan(begin, count * (*part + 1) / parts - begin);
      if (clears || *part > 0) clear_rows(sums_of(*part), 0, size);
      add_share({0, size, true}, own, crowded, sums_of(*part), x.from(begin));
    }
  });
  parallel_for(size, grain_for(parts * x.cols), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t part = 1; part < parts; ++part) {
      add_rows(end - begin, total.from(begin), sums_of(part).from(begin));
    }
  });
}

std::vector<std::uint32_t> sizes_by_index(const GroupsArgs& groups) {
  std::vector<std::uint32_t> sizes(groups.size);
  for (const std::int64_t group : Index(groups.where, groups.count)) ++sizes[group];
  return sizes;
}

void extremes_by_index(const GroupsArgs& groups, Rows x, MutableRows out) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const float start = groups.reduce == Reduce::kMax ? -kInfinity : kInfinity;
  const Index index(groups.where, groups.count);
  out.is_scattered = x.is_scattered = is_far(groups.size, out);
  for_each_share(index, groups.size, x.cols, [&](const Share& share) {
    std::fill(out.row<float>(share.first), out.row<float>(share.end), start);
    share.for_each_chunk(index,
                         [&](const Chosen& chosen) { fold_chunk(groups.reduce, chosen, out, x); });
  });
  // A group that is as it started is empty, unless its rows are infinite.
  const float* const values = out.row<float>(0);
  const auto is_unchanged = [=, ld = out.cols](std::int64_t g) { return values[g * ld] == start; };
  if (!find_first(groups.size, is_unchanged)) return;
  const std::vector<std::uint32_t> sizes = sizes_by_index(groups);
  for (std::int64_t g = 0; g < groups.size; ++g) {
    if (sizes[g] == 0) clear_rows(out, g, g + 1);
  }
}

}  // namespace

void scatter_add(const Context& /*context*/, const ScatterAddArgs& args) {
  if (args.count == 0 || args.x.cols == 0) return;
  const MutableRows total{args.total.matrix, args.total.cols, args.dtype};
  sum_by_index(Index(args.total.index, args.count), args.size, total, args.x, /*clears=*/false);
}

void reduce_by_index(const GroupsArgs& groups, const Rows& x, const MutableRows& out) {
  if (groups.reduce == Reduce::kMax || groups.reduce == Reduce::kMin) {
    return extremes_by_index(groups, x, out);
  }
  sum_by_index(Index(groups.where, groups.count), groups.size, out, x, /*clears=*/true);
  if (groups.reduce == Reduce::kMean) divide_by_sizes(groups, false, out, out);
}

void route_by_index(const GroupsArgs& groups, const Rows& x, const Rows& extremes,
                    const MutableRows& left, const MutableRows& out) {
  const Index index(groups.where, groups.count);
  const bool prefetches = is_far(2 * groups.size, extremes);
  for_each_share(index, groups.size, x.cols, [&](const Share& share) {
    share.for_each_chunk(index, [&](const Chosen& chosen) {
      ClaimArgs args{chosen.count, chosen.rows_of(x), chosen.groups_of(extremes),
                     chosen.groups_of(left), chosen.rows_of(out)};
      args.extreme.is_scattered = args.left.is_scattered = prefetches;
      claim_gradients(args);
    });
  });
}

void divide_by_sizes(const GroupsArgs& groups, bool by_offsets, const Rows& values,
                     const MutableRows& out) {
  const std::vector sizes = by_offsets ? std::vector<std::uint32_t>() : sizes_by_index(groups);
  const Buffer<float> divisors(groups.size);
  for (std::int64_t g = 0; g < groups.size; ++g) {
    const auto size =
        static_cast<std::int32_t>(by_offsets ? groups.where[g + 1] - groups.where[g] : sizes[g]);
    divisors[g] = static_cast<float>(std::max(size, 1));
  }
  const Rows by{{divisors.data(), 1}, 1, DType::kFloat32};
  parallel_combine(Context::current(), {out.dtype, Combine::kDiv, groups.size, out, values, by});
}

}  // namespace nearhop::cpu
