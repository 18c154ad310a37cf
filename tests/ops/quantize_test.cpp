#include <nearhop/ops/quantize/quantize.h>

#include <cmath>

#include "support/halves.h"
#include "support/reference.h"

namespace nearhop::test {
namespace {

// What `x` stands for, in float64.
Values meaning_of(const Quantized& x) {
  const Values scale = values(x.scale);
  Values result = values(x.values);
  for (std::size_t i = 0; i < result.size(); ++i) result[i] *= scale[i % scale.size()] / 127;
  return result;
}

TEST(Quantize, ScalesEachColumnByItsLargestMagnitude) {
  const Quantized x = quantize(matrix_of({254, 0, 1e-40, -3, 0, -1e-40, 5, 0, 0}, 3));
  EXPECT_EQ(values(x.scale), (Values{254, 0, static_cast<float>(1e-40)}));
  EXPECT_EQ(ints(x.values), (Ints{127, 0, 127, -2, 0, -127, 2, 0, 0}));  // ties go to even
  EXPECT_EQ(ints(quantize(matrix_of({-9, 1, 9}), vector_of({4})).values), (Ints{-127, 32, 127}));
  EXPECT_EQ(ints(quantize(matrix_of({-1e30, -1e5, 1e30}), vector_of({1e-3})).values),
            (Ints{-127, -127, 127}));
  EXPECT_EQ(values(quantize(zeros({{0, 2}})).scale), (Values{0, 0}));
  EXPECT_EQ(dequantize(quantize(zeros({{2, 0}}))).shape(), Shape({2, 0}));
}

TEST(Quantize, IsWithinHalfALevel) {
  for_each_target([&] {
    for (const DType dtype :
         {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
      for (const Shape& shape : {Shape{300}, Shape{200, 3, 7}, Shape{3, 2100}}) {
        const Tensor x = padded(random_input(shape, 0, dtype));
        const Quantized rounded = quantize(x);
        const Values given = values(x);
        const Values scale = values(rounded.scale);
        const Values meant = meaning_of(rounded);
        for (std::size_t i = 0; i < given.size(); ++i) {
          ASSERT_LE(std::abs(meant[i] - given[i]), 1.0001 * scale[i % scale.size()] / 254) << i;
        }
        EXPECT_TRUE(
            rounds_to(dequantize(rounded, is_half(dtype) ? dtype : DType::kFloat32), meant));
      }
    }
  });
}

TEST(Quantize, TakesNarrowRowsWithoutGapsAsAnyOthers) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    for (const Shape& shape : {Shape{5, 3}, Shape{50'001, 3}, Shape{1000, 47}}) {
      const Tensor x = random_input(shape, 0, dtype);
      const Quantized expected = quantize(padded(x));
      const Tensor floats = dequantize({padded(expected.values), expected.scale}, dtype);
      for_each_target([&] {
        const Quantized found = quantize(x);
        EXPECT_TRUE(same_bits(found.scale, expected.scale));
        EXPECT_EQ(ints(found.values), ints(expected.values));
        EXPECT_TRUE(same_bits(dequantize(found, dtype), floats));
      });
    }
  }
}

TEST(Quantize, RefusesWhatItCannotHold) {
  EXPECT_THAT([] { quantize(matrix_of({1, kNan, 2, 3}, 2)); },
              refuses("x must be finite in float32, found NaN in column 1"));
  EXPECT_THAT([] { quantize(vector_of({1, -1e300}, DType::kFloat64)); },
              refuses("found infinity in column 0"));
  EXPECT_THAT([] { quantize(matrix_of({1}), vector_of({kInf})); }, refuses("scale must be finite"));
  EXPECT_THAT([] { dequantize({zeros({{2, 3}}), zeros({{3}})}); },
              refuses("values must be rows of int8, found float32[2, 3]"));
  const Quantized short_scale{zeros({{2, 3}, DType::kInt8}), zeros({{2}})};
  EXPECT_THAT([&] { spmm(graph_of("0>1", 2), short_scale); },
              refuses("spmm: scale must be float32[3], found float32[2]"));
  EXPECT_THAT([&] { spmm(graph_of("0>1", 3), quantize(zeros({{2, 3}}))); },
              refuses("a row for each of the graph's 3 sources"));
}

TEST(Quantize, SpmmReadsInt8WithScalesOfEitherSign) {
  const std::array graphs{Edges::with_hubs({83, 61}, false, 0),
                          Edges::with_hubs({83, 61}, true, 0)};
  for (const Edges& edges : graphs) {
    const Graph graph = edges.graph();
    for (const auto& [name, width] :
         {std::pair("sum", 3), {"sum", 11}, {"mean", 40}, {"sum", 141}, {"max", 19}, {"min", 5}}) {
      SCOPED_TRACE(width);
      const Reduce reduce = parse_reduce(name);
      const Quantized x{quantize(random_input({83, width}, 0)).values, random_input({width}, 1)};
      const Values exact = reference::spmm(edges, meaning_of(x), width, reduce);
      for_each_target([&] {
        const Tensor result = spmm(graph, x, {.reduce = reduce});
        EXPECT_TRUE(rounds_to(result, exact));
        const Threads threads(7);
        const Tensor varied = spmm(graph, Quantized{padded(x.values), x.scale}, {.reduce = reduce});
        EXPECT_TRUE(on_gpu() ? rounds_to(varied, exact) : same_bits(varied, result));
        EXPECT_TRUE(
            rounds_to(spmm(graph, x, {.reduce = reduce, .dtype = DType::kBFloat16}), exact));
      });
    }
  }
}

TEST(Quantize, SpmmFindsExtremesAmongTheLevels) {
  const Edges edges = Edges::with_hubs({83, 61}, false, 0);
  const Graph graph = edges.graph();
  for (const std::int64_t width : {3, 8, 19, 47, 141}) {
    const Quantized x = quantize(random_input({83, width}, width));
    for (const Reduce reduce : {Reduce::kMax, Reduce::kMin}) {
      const Values exact = reference::spmm(edges, meaning_of(x), width, reduce);
      for_each_target([&] {
        EXPECT_TRUE(rounds_to(spmm(graph, x, {.reduce = reduce}), exact)) << width;
        EXPECT_TRUE(
            rounds_to(spmm(graph, x, {.reduce = reduce, .tuning = {.source_block = 9}}), exact));
      });
    }
  }
}

TEST(Quantize, SpmmIsRightAtEveryWidthOfAStrip) {
  for (const bool weighted : {false, true}) {
    const Edges edges = Edges::random({30, 20}, 90, weighted, 3);
    const Graph graph = edges.graph();
    for_each_target([&] {
      for (std::int64_t width = 1; width <= 270; width += is_emulated() ? 13 : 3) {
        const Quantized x = quantize(random_input({30, width}, width));
        ASSERT_TRUE(rounds_to(spmm(graph, x), reference::spmm(edges, meaning_of(x), width)))
            << width;
      }
    });
  }
}

TEST(Quantize, ALongRowOfExtremesDoesNotOverflow) {
  // Node 1 has no edges.
  const Graph graph = Edges{1, 2, Ints(5000), Ints(5000)}.graph();
  for_each_target([&] {
    for (const double value : {-128, 127}) {
      const Quantized x{full({{1, 32}, DType::kInt8}, value), full({{32}}, 127)};
      Values expected(64);
      std::fill_n(expected.begin(), 32, 5000 * value);
      EXPECT_EQ(values(spmm(graph, x)), expected);
      const Quantized unbounded{x.values, full({{32}}, kInf)};
      EXPECT_EQ(values(spmm(graph, unbounded).narrow(0, 1, 1)), Values(32));
    }
  });
}

TEST(Quantize, SpmmTakesWeightsAndAnEpilogue) {
  const Graph graph = Edges::random({40, 50}, 300, false, 1).graph();
  const Quantized x = quantize(random_input({40, 2, 9}, 0));
  for (const Shape& shape : {Shape{300}, Shape{300, 2}}) {
    for (const bool learns : {false, true}) {
      const auto run = [&](const auto& features) {
        const Tensor weight = random_input(shape, 1).set_requires_grad(learns);
        const Tensor bias = leaf(random_input({18}, 2));
        const Tensor out =
            spmm(graph, features,
                 {.weight = weight, .epilogue = {.bias = bias, .activation = Activation::kTanh}});
        sum(out).backward();
        return std::array{out, bias.grad(), learns ? weight.grad() : weight};
      };
      const auto found = run(x);
      const auto expected = run(dequantize(x));
      for (std::size_t i = 0; i < found.size(); ++i)
        EXPECT_TRUE(close(values(found.at(i)), values(expected.at(i))));
    }
  }
}

TEST(Quantize, RowsOfInt8CanBeGathered) {
  const Tensor x = tensor_of<std::int8_t>({1, -2, 3, -128, 5, 127}, {2, 3});
  EXPECT_EQ(ints(gather(x, tensor_of<std::int64_t>({1, 1, 0}))),
            (Ints{-128, 5, 127, -128, 5, 127, 1, -2, 3}));
}

}  // namespace
}  // namespace nearhop::test
