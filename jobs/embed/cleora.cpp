// Cleora (Rychalska and others, 2021): random vectors are averaged over each node and its
// neighbours, and scaled to length 1, a few times over.
#include <nearhop/jobs/embed/steps.h>

namespace nearhop {
namespace {

TallMatrix cleora(Workspace& work, const MethodSettings& settings) {
  const SparseMatrix transition = transition_matrix(work, mean_weight(work));
  TallMatrix x = random_matrix(work, settings.seed);
  for (std::int64_t i = 0; i < settings.whole("iterations"); ++i) {
    x = work.multiply(std::move(x), {{&transition}});
    x = work.map(std::move(x),
                 [](std::int64_t /*begin*/, Tensor block) { return unit_rows(std::move(block)); });
  }
  return x;
}

}  // namespace

EmbedMethod cleora_method() {
  return {.name = "cleora",
          .parameters = {{.name = "iterations",
                          .help = "Rounds of averaging",
                          .default_value = 4,
                          .low = 1,
                          .high = 1000}},
          .runs_on_gpu = true,
          .run_in_tiles = cleora,
          .num_tall = 2,
          .num_sparse = 1};
}

}  // namespace nearhop
