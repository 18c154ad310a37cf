#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/kept_edges.h>

#include <bit>
#include <cstring>

namespace nearhop::cpu {
namespace {

constexpr std::int64_t kFlagsPerWord = sizeof(std::uint64_t);

}  // namespace

KeptEdges::KeptEdges(std::int64_t count, bool are_kept) : flags_(round_up(count, kFlagsPerWord)) {
  std::fill_n(flags_.data(), flags_.size(), static_cast<std::uint8_t>(are_kept));
}

void KeptEdges::renumber(Tensor& numbers) && {
  static_assert(std::endian::native == std::endian::little);
  dispatch_index(numbers.dtype(), [&]<class EdgeId>() {
    const Buffer<std::int64_t> earlier_words(flags_.size() / kFlagsPerWord);
    std::int64_t* const before = earlier_words.data();
    std::uint8_t* const within = flags_.data();
    for (std::int64_t i = 0, total = 0, count = earlier_words.size(); i < count; ++i) {
      std::uint64_t word = 0;
      std::memcpy(&word, within + i * kFlagsPerWord, sizeof(word));
      // Each byte of the product is the sum of the flags up to its own.
      const std::uint64_t sums = word * 0x0101'0101'0101'0101;
      word = sums << 8;
      std::memcpy(within + i * kFlagsPerWord, &word, sizeof(word));
      before[i] = total;
      total += static_cast<std::int64_t>(sums >> 56);
    }
    parallel_each(numbers.numel(), 2, [=, number = numbers.mutable_data<EdgeId>()](std::int64_t i) {
      const auto old = static_cast<std::size_t>(number[i]);
      number[i] = static_cast<EdgeId>(before[old / kFlagsPerWord] + within[old]);
    });
  });
}

}  // namespace nearhop::cpu
