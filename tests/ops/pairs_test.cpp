#include "support/graphs.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

Values dots(const Edges& pairs, const Values& x_src, const Values& x_dst, std::int64_t width) {
  Values out(pairs.size());
  for (std::int64_t i = 0; i < pairs.size(); ++i) {
    for (std::int64_t j = 0; j < width; ++j) {
      out[i] += x_src[pairs.src[i] * width + j] * x_dst[pairs.dst[i] * width + j];
    }
  }
  return out;
}

TEST(PairDot, MatchesReference) {
  // The last has enough work for the threads to share the columns.
  for (const auto& size :
       std::vector<Ints>{{0, 4}, {9, 0}, {200, 3}, {200, 5}, {on_gpu() ? 40 : 3000, 70}}) {
    const Edges pairs = Edges::random({30, 20}, size[0], false, 1);
    const std::int64_t width = size[1];
    check_op({.shapes = {{30, width}, {20, width}},
              .run =
                  [&](const auto& in) {
                    return pair_dot(in[0], in[1], tensor_of(pairs.src), tensor_of(pairs.dst));
                  },
              .reference = [&](const auto& in) { return dots(pairs, in[0], in[1], width); }});
  }
}

TEST(PairDot, TakesOneMatrixTwice) {
  const Edges pairs = Edges::random(12, 50, false, 2);
  check_op({.shapes = {{12, 8}},
            .run =
                [&](const auto& in) {
                  const Tensor z = in[0].clone();
                  return pair_dot(z, z, tensor_of(pairs.src).to(DType::kInt32),
                                  tensor_of(pairs.dst));
                },
            .reference = [&](const auto& in) { return dots(pairs, in[0], in[0], 8); }});
}

TEST(PairDot, NamesWhatIsWrong) {
  const Tensor z = zeros({{3, 2}});
  const Tensor two = tensor_of(Ints{0, 1});
  EXPECT_THAT([&] { pair_dot(z, z, two, tensor_of(Ints{0, 3})); }, refuses("dst[1] is 3"));
  EXPECT_THAT([&] { pair_dot(z, z, tensor_of(Ints{-1, 0}), two); }, refuses("src[0] is -1"));
  EXPECT_THAT([&] { pair_dot(z, z, two, tensor_of(Ints{0})); },
              refuses("one length, found 2 and 1"));
  EXPECT_THAT([&] { pair_dot(z, zeros({{3, 4}}), two, two); },
              refuses("x_dst must be float32[3, 2]"));
}

}  // namespace
}  // namespace nearhop::test
