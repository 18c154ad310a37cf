// A program that meets a new graph at each step must keep nothing of the earlier ones.
#include <malloc.h>

#include "support/graphs.h"
#include "support/harness.h"

namespace nearhop::test {
namespace {

// Under a sanitizer this is 0, and only the pool is checked.
std::int64_t heap_in_use() {
  // glibc counts the thread's cache of freed blocks as in use, so that is first filled.
  std::vector<std::string> blocks(1024);
  for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i].resize(i + 16);
  blocks.clear();
  return static_cast<std::int64_t>(mallinfo2().uordblks);
}

// A step that lost even one block of the heap would add twice as much as is allowed here.
void expect_steady(const std::function<void(const Graph&, const Tensor& x)>& step) {
  constexpr std::int64_t kSteps = 100;
  constexpr std::int64_t kSmallestBlock = 32;
  const auto in_use_after = [&](std::int64_t first) {
    for (std::int64_t seed = first; seed < first + kSteps; ++seed) {
      const std::int64_t nodes = 10 + seed;
      step(Edges::random(nodes, 3 * nodes, false, seed).graph(), random_input({nodes, 48}, seed));
    }
    return std::pair(memory_use().used_bytes, heap_in_use());
  };
  // Threads keep blocks for themselves, and which of them does so varies.
  const Threads threads(1);
  const auto [pool, heap] = in_use_after(0);
  const auto [later_pool, later_heap] = in_use_after(kSteps);
  EXPECT_EQ(later_pool, pool);
  EXPECT_LT(later_heap - heap, kSteps * kSmallestBlock / 2);
}

std::unique_ptr<Model> small_model(ModelKind kind) {
  return make_model({kind, {.in_channels = 48, .hidden_channels = 4, .out_channels = 2}});
}

TEST(MemoryOnTheCpu, StaysFlatWhileTrainingOnNewGraphs) {
  for (const ModelKind kind : {ModelKind::kGcn, ModelKind::kSage, ModelKind::kGat}) {
    const auto model = small_model(kind);
    Adam adam(model->parameters());
    expect_steady([&](const Graph& graph, const Tensor& x) {
      adam.zero_grad();
      cross_entropy((*model)(graph, x), zeros({{x.rows()}, DType::kInt64})).backward();
      adam.step();
    });
  }
}

TEST(MemoryOnTheCpu, StaysFlatWhileServingNewGraphs) {
  const TemporaryFolder folder;
  save_model(*small_model(ModelKind::kGcn), folder.path() / "model");
  const auto model = load_model(folder.path() / "model");
  expect_steady([&](const Graph& graph, const Tensor& x) { (*model)(graph, x); });
}

}  // namespace
}  // namespace nearhop::test
