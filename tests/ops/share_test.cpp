#include <nearhop/ops/share/share.h>

#include "support/graphs.h"

namespace nearhop::test {
namespace {

Tensor share_noise(const Shape& shape, std::uint64_t seed) {
  return random_normal({shape}, RandomKey(seed)).to(device());
}

TEST(Share, NumberedRowsGetTheMaskOfTheirPlaceInTheWhole) {
  const Ints rows{11, 2, 7, 3};
  const Tensor x = share_noise({12, 21}, 1);
  const Tensor weight = share_noise({21, 21}, 2);
  const Epilogue dropping{.activation = Activation::kElu, .dropout = 0.5};
  for (const bool is_fused : {false, true}) {
    // The result, beside the gradient.
    const auto run = [&](const Tensor& given) {
      manual_seed(3);
      const Tensor in = leaf(given.clone());
      const Tensor out = is_fused ? linear(in, weight, dropping) : apply_epilogue(in, dropping);
      sum(out).backward();
      return concat({out.detach(), in.grad()});
    };
    const Tensor whole = run(x);
    const ShareScope scope({.rows = Tensor::of(rows)});
    EXPECT_TRUE(
        close(values(run(gather(x, tensor_of(rows)))), values(gather(whole, tensor_of(rows)))));
    EXPECT_THAT([&] { run(x); }, refuses("the share must number all 12 rows, found 4"));
  }
}

TEST(Share, NumberedEdgesGetTheirAttentionDropoutInTheWhole) {
  // The share is the second destination, whose edges are numbers 2 to 4.
  const Graph whole = Graph::from_edges(tensor_of<std::int64_t>({0, 1, 0, 1, 2}),
                                        tensor_of<std::int64_t>({0, 0, 1, 1, 1}), NodeCounts(3, 2));
  const Graph own = Graph::from_edges(tensor_of<std::int64_t>({0, 1, 2}),
                                      tensor_of<std::int64_t>({0, 0, 0}), NodeCounts(3, 1));
  const auto run = [](const Graph& graph) {
    manual_seed(4);
    return gat_attention(graph, share_noise({3, 5}, 1), zeros({{graph.num_dst(), 5}}),
                         share_noise({3, 5, 2}, 2), {.dropout = 0.5});
  };
  const Values expected = values(run(whole).narrow(0, 1, 1));
  EXPECT_FALSE(close(values(run(own)), expected));
  const ShareScope scope({.edges = [](const Graph&) { return Tensor::of(Ints{2, 3, 4}); }});
  EXPECT_TRUE(close(values(run(own)), expected));
}

TEST(Share, BatchNormOfOneOfTwoEqualSharesIsThatOfBoth) {
  const Tensor x = share_noise({5, 3}, 1);
  const Tensor grad = share_noise({5, 3}, 2);
  const auto run = [&](int copies) {
    const Tensor in = leaf(concat(std::vector(copies, x), 0).clone());
    const RunningStatistics running{zeros({{3}}), full({{3}}, 1)};
    const Tensor out = batch_norm(
        in, {.weight = share_noise({3}, 3), .epilogue = {.activation = Activation::kRelu}},
        running);
    out.backward(concat(std::vector(copies, grad), 0));
    return values(concat(
        {out.detach().narrow(0, 0, 5), in.grad().narrow(0, 0, 5), running.variance.view({1, 3})},
        0));
  };
  const Values expected = run(2);
  const ShareScope scope({.sum = [](std::span<double> terms) {
    for (double& term : terms) term *= 2;
  }});
  EXPECT_TRUE(close(run(1), expected));
}

}  // namespace
}  // namespace nearhop::test
