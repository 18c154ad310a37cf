#include <array>

#include "ops/spgemm_reference.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

using reference::expect_identical;
using reference::matches;
using reference::multiply;
using reference::sparse_of;
using reference::spread;

constexpr std::array<std::optional<RowAccumulator>, 3> kAccumulators{
    std::nullopt, RowAccumulator::kDense, RowAccumulator::kHash};

// With small whole weights every sum is exact, and many tie or cancel.
Edges whole_numbered(Edges edges) {
  for (double& weight : edges.weight) weight = std::round(2 * weight);
  return edges;
}

// The result is right, and has the same bits on every target and with every accumulator.
void check_product(const Graph& a, const Graph& b, SpgemmOptions options,
                   const reference::Sparse& expected, double tolerance = 1e-5) {
  const Graph product = spgemm(a, b, options);
  EXPECT_EQ(product.num_src(), b.num_src());
  EXPECT_EQ(product.num_dst(), a.num_dst());
  EXPECT_TRUE(matches(product, expected, tolerance));
  for_each_target([&] {
    for (const auto accumulator : kAccumulators) {
      options.accumulator = accumulator;
      expect_identical(spgemm(a, b, options), product);
      const Graph pattern = spgemm_pattern(a, b, options);
      EXPECT_FALSE(pattern.is_weighted());
      expect_identical(Graph(pattern.shared_structure(), product.csr_weight()), product);
    }
  });
}

TEST(Spgemm, MatchesTheReferenceOnRectangularMultigraphs) {
  for (int seed = 0; seed < 8; seed += is_emulated() ? 3 : 1) {
    SCOPED_TRACE(seed);
    const Edges a = Edges::random({60, 45}, 100 + 40 * seed, seed % 2 == 0, seed);
    const Edges b = Edges::random({seed < 4 ? 70 : 9000, 60}, 500, seed % 4 < 2, 100 + seed);
    check_product(a.graph(), b.graph(), {}, multiply(a, b));
    check_product(a.graph(), b.graph(), {.dtype = DType::kFloat64}, multiply(a, b), 1e-13);
  }
}

TEST(Spgemm, IsRightForEveryNumberOfProductsInAShortRow) {
  // Row n of a takes the first n rows of b, which have one entry each, and row 71 + n takes a row
  // of n entries.
  Edges a{.num_src = 142, .num_dst = 142};
  Edges b{.num_src = 400, .num_dst = 142};
  const auto add = [](Edges& edges, std::int64_t src, std::int64_t dst) {
    edges.src.push_back(src);
    edges.dst.push_back(dst);
    edges.weight.push_back(static_cast<double>(edges.size() % 5 - 2));
  };
  for (std::int64_t n = 0; n <= 70; ++n) {
    add(b, n * n % 37, n);
    add(a, 71 + n, 71 + n);
    for (std::int64_t i = 0; i < n; ++i) {
      add(a, i, n);
      add(b, i * 7 % 40, 71 + n);
    }
  }
  check_product(a.graph(), b.graph(), {}, multiply(a, b), 0);
  check_product(a.graph().to(DType::kFloat64), b.graph(), {}, multiply(a, b), 0);
}

TEST(Spgemm, IsRightWhereOnlySomeOfTheNeighbouringRowsOfBFitAVector) {
  const Edges a = Edges::random(300, 600, true, 0);
  for (const std::int64_t degree : {1, 4, 8, 16}) {
    const Edges b = Edges::random(300, 300 * degree, true, 1);
    check_product(a.graph(), b.graph(), {}, multiply(a, b), 1e-5);
    check_product(a.graph().to(DType::kFloat64), b.graph(), {}, multiply(a, b), 1e-5);
  }
}

TEST(Spgemm, IsRightFromTheThinnestToTheMostCrowdedRowsOfB) {
  // Row n of b has 8 n entries in runs of 4, and a adds one of the thinnest to it.
  Edges a{.num_src = 24, .num_dst = 24};
  Edges b{.num_src = 5000, .num_dst = 24};
  for (std::int64_t n = 0; n < 24; ++n) {
    a.src.insert(a.src.end(), {n, n % 3});
    a.dst.insert(a.dst.end(), {n, n});
    for (std::int64_t i = 0; i < 8 * n; ++i) {
      b.src.push_back(4999 - i / 4 * 101 - i % 4);
      b.dst.push_back(n);
    }
  }
  check_product(a.graph(), b.graph(), {}, multiply(a, b), 0);
}

TEST(Spgemm, MixesAccumulatorsWhereSomeRowsAreThinlySpread) {
  // The first 80 rows of b have an entry each, far apart; the next has a run of 2^19.
  constexpr std::int64_t kRun = 1 << 19;
  Edges a{.num_src = 81, .num_dst = 3, .src = {80, 5}, .dst = {1, 2}};
  Edges b{.num_src = 2'000'000, .num_dst = 81};
  for (std::int64_t i = 0; i < 80 + kRun; ++i) {
    b.src.push_back(i < 80 ? (79 - i) * 25'000 : i);
    b.dst.push_back(std::min<std::int64_t>(i, 80));
    if (i >= 80) continue;
    a.src.push_back(i);
    a.dst.push_back(0);
  }
  const Threads threads(1);
  const Graph right = b.graph();
  const Graph product = spgemm(a.graph(), right);
  EXPECT_EQ(ints(product.in_degrees()), Ints({80, kRun, 1}));
  expect_identical(product, spgemm(a.graph(), right, {.accumulator = RowAccumulator::kDense}));
}

TEST(Spgemm, ComposesAsSpmmDoes) {
  const Graph a = Edges::random({50, 30}, 300, true, 1).graph();
  const Graph b = Edges::random({40, 50}, 300, true, 2).graph();
  const Tensor x = random_input({40, 5}, 3);
  EXPECT_TRUE(close(values(spmm(spgemm(a, b), x)), values(spmm(a, spmm(b, x)))));
}

TEST(Spgemm, MasksAndPrunesAsTheReferenceDoes) {
  const std::int64_t rows = is_emulated() ? 12 : 45;
  const Edges a = whole_numbered(Edges::random({60, rows}, 20 * rows / 3, true, 1));
  const Edges b = whole_numbered(Edges::random({400, 60}, 900, true, 2));
  const Edges mask = Edges::random({400, rows}, 16 * rows, true, 3);
  const reference::Sparse whole = multiply(a, b);
  const std::array<SpgemmOptions, 6> prunings{{{},
                                               {.top_k = 0},
                                               {.top_k = 3},
                                               {.top_k = 1000},
                                               {.threshold = 4},
                                               {.top_k = 9, .threshold = 2}}};
  for (SpgemmOptions options : prunings) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      options.dtype = dtype;
      const auto check = [&](const SpgemmOptions& chosen, const reference::Sparse& unpruned) {
        check_product(a.graph(), b.graph(), chosen,
                      reference::pruned(unpruned, chosen.top_k, chosen.threshold), 0);
      };
      check(options, whole);
      SpgemmOptions with_mask = options;
      with_mask.mask = mask.graph();
      check(with_mask, reference::masked(whole, sparse_of(mask), false));
      with_mask.complement_mask = true;
      check(with_mask, reference::masked(whole, sparse_of(mask), true));
    }
  }
}

TEST(Spgemm, HasTheSameBitsAtAnyThreadCountOnTheCpu) {
  const Graph g = Edges::random(1500, 15000, true, 4).graph();
  const std::array<SpgemmOptions, 4> variants{
      {{}, {.mask = g}, {.mask = g, .complement_mask = true}, {.top_k = 5}}};
  for (const SpgemmOptions& options : variants) {
    const auto on_threads = [&](int count) {
      const Threads threads(count);
      return spgemm(g, g, options);
    };
    const Graph serial = on_threads(1);
    for (const int count : {2, 7}) expect_identical(on_threads(count), serial);
  }
}

TEST(Spgemm, NeedsLittleMemoryForTheMostColumnsThatAGraphCanHave) {
  const Edges a = Edges::random({60, 200}, 2500, true, 5);
  Edges b = spread(Edges::random({300, 60}, 900, true, 6), kMaxNodes / 300);
  b.num_src = kMaxNodes;
  b.src[0] = kMaxNodes - 1;
  const reference::Sparse expected = multiply(a, b);
  const Threads threads(7);
  const std::int64_t growth = peak_growth([&] {
    const Graph product = spgemm(a.graph(), b.graph());
    EXPECT_TRUE(matches(product, expected));
    expect_identical(spgemm(a.graph(), b.graph(), {.mask = product}), product);
    EXPECT_TRUE(same_bits(spgemm_values(a.graph(), b.graph(), product), product.weight()));
  });
  EXPECT_LT(growth, 4 << 20);
}

TEST(Spgemm, NeverHoldsTheUnprunedProductOnTheCpu) {
  const Graph star = reference::star(1500).graph();
  const Threads threads(2);
  release_cached_memory();
  const std::int64_t before = memory_use().used_bytes;
  EXPECT_EQ(spgemm(star, star, {.top_k = 2, .memory_limit = 100'000}).num_edges(), 3001);
  EXPECT_EQ(spgemm(star, star, {.threshold = 2, .memory_limit = 100'000}).num_edges(), 1);
  EXPECT_LT(memory_use().peak_bytes - before, 1 << 20);
}

}  // namespace
}  // namespace nearhop::test
