#include "support/edge_reference.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

// Skewed, with some of the 31 groups empty, and long enough to be shared between threads.
Ints random_index() { return Edges::with_hubs({43, 31}, false, 0).dst; }

Ints offsets_of(const Ints& sorted, std::int64_t size) {
  Ints offsets;
  for (std::int64_t group = 0; group <= size; ++group) {
    offsets.push_back(std::ranges::lower_bound(sorted, group) - sorted.begin());
  }
  return offsets;
}

TEST(Gather, PicksRowsAndAddsTheirGradientsBack) {
  const Ints index = random_index();
  for (const Shape& x : {Shape{31}, Shape{31, 3, 11}}) {
    const Tensor rows = tensor_of(index).to(x.rank() == 1 ? DType::kInt32 : DType::kInt64);
    check_op(
        {.shapes = {x},
         .run = [&](const auto& in) { return gather(in[0], rows); },
         .reference = [&](const auto& in) { return reference::gather(in[0], index, x.cols()); }});
  }
}

TEST(ScatterAdd, AddsToACopyOfATotalThatOthersHold) {
  const Ints index = random_index();
  check_op({.shapes = {{31, 5}, {std::ssize(index), 5}},
            .run = [&](const auto& in) { return scatter_add(in[0], tensor_of(index), in[1]); },
            .reference =
                [&](const auto& in) {
                  return reference::add(in[0], reference::scatter(in[1], index, 31, 5));
                }});
}

TEST(Groups, ReduceByIndexAndByOffsets) {
  const Ints index = random_index();
  Ints sorted = index;
  std::ranges::sort(sorted);
  const std::vector<Shape> shapes{{std::ssize(index), 7}};
  for (const Reduce reduce : kReducers) {
    check_op({shapes, [&](const auto& in) { return scatter(in[0], tensor_of(index), 33, reduce); },
              [&](const auto& in) { return reference::scatter(in[0], index, 33, 7, reduce); }});
    check_op({shapes,
              [&](const auto& in) {
                return segment_reduce(in[0], tensor_of(offsets_of(sorted, 33)), reduce);
              },
              [&](const auto& in) { return reference::scatter(in[0], sorted, 33, 7, reduce); }});
  }
  check_op({shapes, [&](const auto& in) { return scatter_softmax(in[0], tensor_of(index)); },
            [&](const auto& in) { return reference::scatter_softmax(in[0], index, 31, 7); }});
  check_op(
      {shapes,
       [&](const auto& in) { return segment_softmax(in[0], tensor_of(offsets_of(sorted, 33))); },
       [&](const auto& in) { return reference::scatter_softmax(in[0], sorted, 31, 7); }});
}

// Groups that are empty, short, and long enough to be cut into pieces.
TEST(Groups, ReduceRowsOfEveryWidth) {
  const Ints offsets{0, 0, 1, 4, 4, 90, 93, 1000, 1001, 1001};
  Ints index;
  for (std::int64_t s = 0; s < 9; ++s) index.resize(offsets[s + 1], s);
  for (const std::int64_t width : {1, 2, 3, 13, 61, 125, 150}) {
    const std::vector<Shape> shapes{{1001, width}};
    for (const Reduce reduce : kReducers) {
      const auto expected = [&](const auto& in) {
        return reference::scatter(in[0], index, 9, width, reduce);
      };
      check_op({shapes, [&](const auto& in) { return scatter(in[0], tensor_of(index), 9, reduce); },
                expected});
      check_op({shapes,
                [&](const auto& in) { return segment_reduce(in[0], tensor_of(offsets), reduce); },
                expected});
    }
    check_op({shapes, [&](const auto& in) { return scatter_softmax(in[0], tensor_of(index)); },
              [&](const auto& in) { return reference::scatter_softmax(in[0], index, 9, width); }});
    check_op({{{9, width}},
              [&](const auto& in) { return gather(in[0], tensor_of(index)); },
              [&](const auto& in) { return reference::gather(in[0], index, width); }});
  }
}

TEST(Groups, ReduceAndGatherVeryWideRows) {
  constexpr std::int64_t kWidth = 527;
  const Ints offsets{0, 1, 3, 3, 6, 10, 15, 21};
  Ints index;
  for (std::int64_t s = 0; s < 7; ++s) index.resize(offsets[s + 1], s);
  for (const Reduce reduce : kReducers) {
    check_op({{{21, kWidth}},
              [&](const auto& in) { return segment_reduce(in[0], tensor_of(offsets), reduce); },
              [&](const auto& in) { return reference::scatter(in[0], index, 7, kWidth, reduce); }});
  }
  check_op({{{7, kWidth}},
            [&](const auto& in) { return gather(in[0], tensor_of(index)); },
            [&](const auto& in) { return reference::gather(in[0], index, kWidth); }});
}

// With few groups the index is summed in parts, and with many each thread owns some.
TEST(Groups, SumALongIndexWithACrowdedGroup) {
  for (const auto& [size, count, width] :
       {std::tuple(5, 70'000, 1), std::tuple(40, 14'000, 19), std::tuple(3000, 14'000, 19)}) {
    Ints index(count, 3);
    for (int i = 0; i < count / 3; ++i) index[i] = i * 7 % size;
    check_op({{{count, width}},
              [&, size = size](const auto& in) { return scatter(in[0], tensor_of(index), size); },
              [&, size = size, width = width](const auto& in) {
                return reference::scatter(in[0], index, size, width);
              }});
  }
}

TEST(Groups, TellInfiniteRowsFromNoneAndKeepNaN) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  const Tensor x = vector_of({-kInfinite, 1, std::nan(""), 2});
  const Tensor index = tensor_of(Ints{0, 2, 2, 2});
  for_each_target([&] {
    for (const Tensor& out : {scatter(x, index, 3, Reduce::kMax),
                              segment_reduce(x, tensor_of(Ints{0, 1, 1, 4}), Reduce::kMax)}) {
      EXPECT_THAT(values(out), ::testing::ElementsAre(-kInfinite, 0, ::testing::IsNan()));
    }
    const Values weights = values(scatter_softmax(x, index));
    EXPECT_EQ(weights[0], 0);
    EXPECT_TRUE(std::isnan(weights[1]));
  });
}

TEST(Groups, TheFirstOfTiedRowsGetsTheGradient) {
  const Tensor x = leaf(vector_of({5, 1, 5}));
  const Tensor out = scatter(x, tensor_of(Ints{2, 0, 2}), {}, Reduce::kMax);
  sum(out).backward();
  EXPECT_EQ(values(out), (Values{1, 0, 5}));
  EXPECT_EQ(values(x.grad()), (Values{1, 1, 0}));
}

TEST(Groups, KeepTheSmallTermsOfAVeryLargeSum) {
  constexpr std::int64_t kCount = 100'000;
  Values terms(kCount, 1);
  terms[0] = 0x1p24;  // to which float32 cannot add 1
  const Tensor index = full({{kCount}, DType::kInt64}, 999'999);
  const Tensor total = scatter(vector_of(terms), index);
  EXPECT_NEAR(total.narrow(0, 999'999, 1).item(), 0x1p24 + kCount, 4096);
}

TEST(Groups, CostNothingForTheNumbersThatASoftmaxDoesNotUse) {
  const Tensor index = tensor_of(Ints{2'000'000'000, 7, 2'000'000'000});
  Tensor out;
  EXPECT_LT(peak_growth([&] { out = scatter_softmax(vector_of({1, 2, 1}), index); }), 1'000'000);
  EXPECT_EQ(values(out), (Values{0.5, 1, 0.5}));
}

TEST(Gather, KeepsEveryBitOfAnInteger) {
  const Ints wide{-1, 0x7FF0000000000001, 1};
  const Ints narrow{-1, 0x7F800001, 1};
  const Tensor all = tensor_of(Ints{0, 1, 2});
  for_each_target([&] {
    EXPECT_EQ(ints(gather(tensor_of(wide), all)), wide);
    EXPECT_EQ(ints(gather(tensor_of(narrow).to(DType::kInt32), all)), narrow);
  });
}

TEST(Groups, MayHaveNoRows) {
  const Tensor none = empty({{0, 2}});
  for (const Reduce reduce : kReducers) {
    EXPECT_EQ(values(scatter(none, tensor_of(Ints{}), 2, reduce)), Values(4));
    EXPECT_EQ(scatter(none, tensor_of(Ints{}), {}, reduce).shape(), Shape({0, 2}));
    EXPECT_EQ(values(segment_reduce(none, tensor_of(Ints{0, 0}), reduce)), Values(2));
  }
}

TEST(Groups, NameTheBadPosition) {
  const Tensor x = vector_of({1, 2, 3});
  EXPECT_THAT([&] { gather(x, tensor_of(Ints{0, 3})); }, refuses("gather: index[1] is 3"));
  EXPECT_THAT([&] { gather(x, tensor_of(Ints{-1})); }, refuses("index[0] is -1"));
  EXPECT_THAT([&] { gather(x, x); }, refuses("int32 or int64"));
  EXPECT_THAT([&] { scatter(x, tensor_of(Ints{0, 1, 2}), 2); }, refuses("scatter: index[2] is 2"));
  EXPECT_THAT([&] { scatter(x, tensor_of(Ints{0})); }, refuses("a row for each of the 1 indices"));
  EXPECT_THAT([&] { segment_reduce(x, tensor_of(Ints{0, 2, 1, 3})); }, refuses("offsets[2] is 1"));
  EXPECT_THAT([&] { segment_softmax(x, tensor_of(Ints{0, 2})); },
              refuses("number of rows of x, 3"));
}

TEST(RelationMatmul, UsesEachRowsOwnWeights) {
  const Ints relation = Edges::random(9, 400, false, 1).dst;
  Ints sorted = relation;
  std::ranges::sort(sorted);
  for (const Shape& weight : {Shape{9, 5, 19}, Shape{9, 1, 1}, Shape{9, 3, 2}}) {
    const auto by_rows = [&](const std::vector<Values>& in, const Ints& relations) {
      Values out;
      for (std::int64_t i = 0; i < std::ssize(relations); ++i) {
        using namespace reference;
        out = joined(std::move(out),
                     matmul(gather(in[0], {i}, weight[1]),
                            gather(in[1], {relations[i]}, weight.cols()), 1, weight[1], weight[2]));
      }
      return out;
    };
    const std::vector<Shape> shapes{{400, weight[1]}, weight};
    check_op({shapes,
              [&](const auto& in) { return relation_matmul(in[0], in[1], tensor_of(relation)); },
              [&](const auto& in) { return by_rows(in, relation); }});
    check_op({shapes,
              [&](const auto& in) {
                return segment_matmul(in[0], in[1], tensor_of(offsets_of(sorted, 9)));
              },
              [&](const auto& in) { return by_rows(in, sorted); }});
  }
}

TEST(RelationMatmul, NamesWhatIsWrong) {
  const Tensor x = zeros({{2, 3}});
  const Tensor weight = zeros({{2, 3, 4}});
  EXPECT_THAT([&] { relation_matmul(x, weight, tensor_of(Ints{0, 2})); },
              refuses("relation[1] is 2"));
  EXPECT_THAT([&] { relation_matmul(x, x, tensor_of(Ints{0, 1})); },
              refuses("[relations, in, out]"));
  EXPECT_THAT([&] { segment_matmul(x, weight, tensor_of(Ints{0, 2})); }, refuses("2 relations"));
}

}  // namespace
}  // namespace nearhop::test
