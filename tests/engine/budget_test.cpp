#include <nearhop/engine/executor/spill.h>

#include "support/graphs.h"

namespace nearhop::test {
namespace {

constexpr std::int64_t kMebibyte = 1 << 20;

class Budget : public ::testing::Test {
 protected:
  // Checks the result and the memory at a budget of `share` of what an eager call needs.
  void expect_fits(const std::function<Tensor()>& forward, double share) {
    const NoGrad no_grad;
    const Tensor expected = forward();
    const std::int64_t result_bytes = expected.numel() * 4;
    const std::int64_t eager = peak_growth(forward) - result_bytes;
    const auto budget = static_cast<std::int64_t>(share * static_cast<double>(eager));
    Tensor actual;
    EXPECT_LE(peak_growth([&] { actual = run_within({budget, folder.path()}, forward); }),
              budget + result_bytes);
    EXPECT_TRUE(close(values(actual), values(expected)));
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  }

  template <class Model>
  void expect_model_fits(const Features& features, double share, std::int64_t heads = 1) {
    ModelOptions options{.in_channels = features.cols(),
                         .hidden_channels = 104,
                         .num_layers = 3,
                         .out_channels = 5,
                         .heads = heads};
    if (heads > 1) options.output_heads = 1;
    Model model(options);
    model.eval();
    expect_fits([&] { return model(graph, features); }, share);
  }

  const Threads threads{2};
  const TemporaryFolder folder;
  const std::int64_t nodes = device().is_cpu() ? 20'000 : 600;
  const Graph graph = Edges::random(nodes, 4 * nodes, false, 1).graph();
  const Tensor x = random_normal({{nodes, 20}}, RandomKey(2)).to(device());
};

TEST_F(Budget, RunsEachKindOfLayerInAFractionOfItsMemoryOnTheCpu) {
  expect_model_fits<GCN>(x, 0.15);
  expect_model_fits<GraphSAGE>(x, 0.15);
  expect_model_fits<GCN>(Features::sparse_from(relu(x)), 0.3);
  expect_model_fits<GAT>(x, 0.4, 8);
  expect_model_fits<GATv2>(x, 0.3, 8);
}

TEST_F(Budget, CutsViewsAndWeightsWithTheirOperands) {
  const Tensor weight = random_normal({{100, 20}}, RandomKey(3)).to(device());
  const Tensor per_head = random_normal({{graph.num_edges(), 10}}, RandomKey(4)).to(device());
  const auto forward = [&] {
    const Tensor h = linear(x, weight);
    const Tensor heads = spmm(graph, h.view({nodes, 10, 10}), {.weight = per_head});
    const Tensor largest = spmm(graph, h.narrow(1, 3, 50), {.reduce = Reduce::kMax});
    return linear(concat({largest, heads.view({nodes, 100}).narrow(1, 45, 50)}, 1),
                  weight.view({20, 100}).narrow(0, 0, 2));
  };
  for (const double share : {0.5, 0.8, 3.0}) expect_fits(forward, share);
}

TEST_F(Budget, RefusesTooLittleAndSaysWhatWouldDo) {
  const auto forward = [&] { return sum(spmm(graph, spmm(graph, x))); };
  std::string message;
  try {
    run_within({1000}, forward);
  } catch (const OutOfMemory& error) {
    message = error.what();
  }
  const std::size_t figure = message.find("needs about ");
  ASSERT_NE(figure, std::string::npos);
  const double unit = message.ends_with("MiB") ? kMebibyte : 1024;
  const auto enough = static_cast<std::int64_t>(std::stod(message.substr(figure + 12)) * unit);
  EXPECT_TRUE(close(values(run_within({enough}, forward)), values(forward())));
  EXPECT_THAT([&] { run_within({enough / 2}, forward); }, refuses<OutOfMemory>("too little"));
  EXPECT_THAT([&] { run_within({0}, forward); }, refuses("must be positive"));
}

TEST_F(Budget, RefusesToReadWhatItCouldNotHold) {
  const auto forward = [&] { return mul(x, sum(spmm(graph, x)).item()); };
  EXPECT_THAT([&] { run_within({x.numel()}, forward); }, refuses<OutOfMemory>("on the host"));
}

TEST_F(Budget, NamesAFolderThatItCannotWriteInOnTheCpu) {
  const auto forward = [&] { return spmm(graph, spmm(graph, spmm(graph, x))); };
  EXPECT_THAT([&] { run_within({2 * kMebibyte, folder.path() / "absent"}, forward); },
              refuses<FileError>("absent"));
}

TEST(SpilledMatrix, GivesBackAnyRectangle) {
  constexpr std::int64_t kRows = 9;
  constexpr std::int64_t kCols = 21;
  const TemporaryFolder folder;
  const executor::SpilledMatrix file(folder.path(), {kRows, kCols}, DType::kFloat32,
                                     /*staging_bytes=*/128);
  const Tensor model = zeros({{kRows, kCols}});
  const RandomKey key(1);
  for (std::uint64_t draw = 0; draw < 400; draw += 4) {
    const std::int64_t row = key.below(draw, kRows);
    const std::int64_t col = key.below(draw + 1, kCols);
    Tensor part = model.narrow(0, row, 1 + key.below(draw + 2, kRows - row))
                      .narrow(1, col, 1 + key.below(draw + 3, kCols - col));
    const Tensor read = empty(part.spec());
    file.read(row, col, read);
    ASSERT_TRUE(same_bits(read, part));
    part.copy_from(random_normal(part.spec(), key.fork(draw)));
    file.write(row, col, part);
  }
}

}  // namespace
}  // namespace nearhop::test
