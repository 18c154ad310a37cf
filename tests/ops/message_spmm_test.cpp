#include "support/edge_reference.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

void check_message(const Edges& edges, const Graph& graph, Message message, Reduce reduce,
                   const Shape& x, const Shape& weight) {
  SCOPED_TRACE(to_string(x) + " and " + to_string(weight));
  check_op({.shapes = {x, weight},
            .run =
                [&](const auto& in) {
                  return spmm(graph, in[0],
                              {.weight = in[1], .message = message, .reduce = reduce});
                },
            .reference =
                [&](const auto& in) {
                  using namespace reference;
                  const Values sent = gather(in[0], edges.src, x.cols());
                  const Values spread = repeat_each(in[1], x.cols() / weight.cols());
                  return scatter(message == Message::kMul ? mul(sent, spread) : add(sent, spread),
                                 edges.dst, edges.num_dst, x.cols(), reduce);
                }});
}

class MessageSpmm : public ::testing::TestWithParam<const char*> {};

TEST_P(MessageSpmm, TakesAValuePerEdgeHeadOrFeature) {
  const Edges edges = Edges::with_hubs({43, 31}, false, 0);
  const std::int64_t count = edges.size();
  for (const Message message : {Message::kMul, Message::kAdd}) {
    for (const Shape& weight : {Shape{count}, Shape{count, 3, 1}, Shape{count, 3, 6}}) {
      check_message(edges, edges.graph(), message, parse_reduce(GetParam()), {43, 3, 6}, weight);
    }
  }
}

TEST_P(MessageSpmm, ReducesEdgeValuesAloneInEitherEdgeOrder) {
  const Reduce reduce = parse_reduce(GetParam());
  const Graph shuffled = Edges::with_hubs({43, 31}, false, 1).graph();
  for (const Graph& graph : {shuffled, shuffled.sorted()}) {
    const Edges edges = Edges::of(graph);
    check_op(
        {.shapes = {{edges.size(), 19}},
         .run =
             [&](const auto& in) {
               return spmm(graph, {},
                           {.weight = in[0], .message = Message::kEdge, .reduce = reduce});
             },
         .reference =
             [&](const auto& in) { return reference::scatter(in[0], edges.dst, 31, 19, reduce); }});
  }
}

INSTANTIATE_TEST_SUITE_P(All, MessageSpmm, ::testing::Values("sum", "mean", "max", "min"),
                         [](const auto& instance) { return instance.param; });

TEST(WeightedHeads, AreRightForEveryNumberAndWidth) {
  const Edges edges = Edges::random({12, 9}, 40, false, 2);
  const Graph graph = edges.graph();
  for_each_target([&] {
    for (const std::int64_t heads : {2, 3, 4, 7, 8, 15, 16, 17, 20, 33, 70}) {
      for (const std::int64_t width : {2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 33}) {
        const DType dtype = (heads + width) % 3 == 0 ? DType::kFloat64 : DType::kFloat32;
        const Tensor x = random_input({12, heads, width}, 0, dtype);
        const Tensor weight = random_input({40, heads}, 1, dtype);
        const Values sent = reference::gather(values(x), edges.src, heads * width);
        ASSERT_TRUE(close(values(spmm(graph, x, {.weight = weight})),
                          reference::weighted_sum(edges, values(weight), sent)))
            << heads << " heads of " << width;
      }
    }
  });
}

TEST(EdgeValues, GetTheirGradientInTheCallersOrder) {
  const Tensor weight = leaf(vector_of({2, 3, 5}));
  const Tensor out = spmm(graph_of("1>2 0>1 0>2", 3), vector_of({1, 10, 100}), {.weight = weight});
  sum(out).backward();
  EXPECT_EQ(values(out), (Values{0, 3, 25}));
  EXPECT_EQ(values(weight.grad()), (Values{10, 1, 1}));
}

TEST(EdgeValues, DefaultToTheGraphsOwn) {
  const Graph graph = graph_of("1>2 0>1 0>2", 3, {2, 3, 5});
  const Tensor x = vector_of({1, 10, 100}, DType::kFloat64);
  EXPECT_EQ(values(spmm(graph, x, {.message = Message::kAdd})), (Values{0, 4, 18}));
  EXPECT_EQ(values(spmm(graph, x, {.message = Message::kSrc})), (Values{0, 1, 11}));
  EXPECT_EQ(values(spmm(graph, {}, {.message = Message::kEdge})), (Values{0, 3, 7}));
}

TEST(EdgeValues, OfNoEdgesOrNoColumnsGiveZeros) {
  for_each_target([] {
    for (const Reduce reduce : kReducers) {
      for (const auto& [graph, width] :
           {std::pair(graph_of("", 2), 3), std::pair(graph_of("0>1", 2), 0)}) {
        const Tensor x = leaf(full({{2, 2, width}}, kNan));
        const Tensor weight = leaf(full({{graph.num_edges(), 2}}, 1));
        const Tensor out = spmm(graph, x, {.weight = weight, .reduce = reduce});
        sum(out).backward();
        for (const Tensor& zeros : {out, x.grad(), weight.grad()}) {
          EXPECT_EQ(values(zeros), Values(zeros.numel()));
        }
      }
    }
  });
}

TEST(EdgeValues, TheGradientOfOneEdgeAmongAMillionNodesNeedsLittleMemory) {
  const Graph graph = graph_of("7>999999", 1'000'000);
  const Tensor x = full({{1'000'000, 4}}, 2);
  const Tensor weight = leaf(vector_of({3}));
  EXPECT_LT(peak_growth([&] { sum(spmm(graph, x, {.weight = weight})).backward(); }), 100'000'000);
  EXPECT_EQ(weight.grad().item(), 8);
}

TEST(EdgeValues, NameWhatIsWrong) {
  const Graph graph = graph_of("0>1", 2);
  const Tensor x = zeros({{2, 3, 4}});
  const Tensor one = vector_of({1});
  EXPECT_THAT([&] { spmm(graph, x, {.weight = zeros({{1, 4}})}); },
              refuses("one value per row, head or element of x [2, 3, 4], found shape [1, 4]"));
  EXPECT_THAT([&] { spmm(graph, x, {.weight = zeros({{1, 1, 4}})}); }, refuses("[1, 1, 4]"));
  EXPECT_THAT([&] { spmm(graph, x, {.weight = one.to(DType::kFloat64)}); }, refuses("one type"));
  EXPECT_THAT([&] { spmm(graph, x, {.message = Message::kAdd}); }, refuses("needs a weight"));
  EXPECT_THAT([&] { spmm(graph, x, {.weight = one, .message = Message::kSrc}); },
              refuses("no weight"));
  EXPECT_THAT([&] { spmm(graph, x, {.weight = one, .message = Message::kEdge}); }, refuses("no x"));
}

}  // namespace
}  // namespace nearhop::test
