#include <nearhop/models/precision.h>

#include "models/zoo.h"

namespace nearhop::test {
namespace {

std::unique_ptr<Model> seeded_model(const Architecture& architecture) {
  manual_seed(0);
  std::unique_ptr<Model> model = make_model(architecture);
  model->to(device());
  return model;
}

// The result, and then the parameters' gradients.
std::vector<Tensor> one_pass(Model& model, const ZooInputs& in) {
  for (Tensor& parameter : model.parameters()) parameter.zero_grad();
  const Tensor out = in.run(model);
  sum(mul(out, out)).backward();
  std::vector results{out.detach()};
  for (const Tensor& parameter : model.parameters()) {
    if (!parameter.grad().defined()) continue;
    EXPECT_EQ(parameter.grad().dtype(), parameter.dtype());
    results.push_back(parameter.grad());
  }
  return results;
}

std::vector<Tensor> seeded_pass(Model& model, const ZooInputs& in, DType precision) {
  const Autocast autocast(precision);
  manual_seed(1);
  return one_pass(model, in);
}

Values all_gradients(const std::vector<Tensor>& results) {
  Values all;
  for (std::size_t i = 1; i < results.size(); ++i)
    std::ranges::copy(values(results[i]), std::back_inserter(all));
  return all;
}

TEST(Autocast, KeepsEveryModelNearItsFloat32Self) {
  for (const Architecture& architecture : zoo()) {
    SCOPED_TRACE(name_of(architecture.kind));
    const ZooInputs in(architecture);
    const auto model = seeded_model(architecture);
    const auto exact = seeded_pass(*model, in, DType::kFloat32);
    for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
      const auto found = seeded_pass(*model, in, dtype);
      EXPECT_EQ(found[0].dtype(), DType::kFloat32);
      EXPECT_NE(values(found[0]), values(exact[0]));
      EXPECT_TRUE(close(values(found[0]), values(exact[0]), 0.05));
      if (dtype == DType::kBFloat16) continue;  // enough rounding to tip a ReLU or a maximum
      EXPECT_TRUE(close(all_gradients(found), all_gradients(exact), 0.01));
    }
  }
}

TEST(Autocast, GivesAPlanTheBitsOfEagerExecution) {
  for (const Architecture& architecture : zoo()) {
    SCOPED_TRACE(name_of(architecture.kind));
    const ZooInputs in(architecture);
    const auto model = seeded_model(architecture);
    const auto eager = seeded_pass(*model, in, DType::kBFloat16);
    Plan plan([&] { return one_pass(*model, in); });
    const Autocast autocast(DType::kBFloat16);
    manual_seed(1);
    const auto planned = plan.run();
    for (std::size_t i = 0; i < eager.size(); ++i)
      EXPECT_TRUE(same_bits(planned[i], eager[i])) << i;
  }
}

TEST(Autocast, StaysWithAPlanWhichConvertsItsInputOnce) {
  Tensor x = random_input({9, 5}, 0);
  Linear layer({5, 3});
  layer.to(device());
  const NoGrad no_grad;
  Plan plan([&] { return layer(x); });
  {
    const Autocast autocast(DType::kBFloat16);
    plan.run();
  }
  EXPECT_EQ(plan.summary().steps, 1);
  x.copy_from(random_input({9, 5}, 1));
  EXPECT_EQ(plan.run().front().dtype(), DType::kBFloat16);
  EXPECT_EQ(plan.summary().recordings, 2);
  EXPECT_EQ(layer(x).dtype(), DType::kFloat32);
}

TEST(Autocast, NestsAndLeavesFloat64Alone) {
  const Autocast outer(DType::kFloat16);
  {
    const Autocast off(DType::kFloat32);
    EXPECT_EQ(autocasted(DType::kFloat32), DType::kFloat32);
  }
  EXPECT_THAT([] { const Autocast wrong(DType::kInt8); }, refuses("found int8"));
  EXPECT_EQ(autocasted(DType::kBFloat16), DType::kFloat16);
  EXPECT_EQ(autocasted(DType::kFloat64), DType::kFloat64);
}

TEST(HalfModels, RunOnTheirOwnType) {
  for (const Architecture& architecture : zoo()) {
    SCOPED_TRACE(name_of(architecture.kind));
    ZooInputs in(architecture);
    const auto model = seeded_model(architecture);
    const auto exact = seeded_pass(*model, in, DType::kFloat32);
    model->to(DType::kFloat16);
    for (Tensor* x : {&in.x, &in.inputs.edge_attr}) {
      if (is_floating(x->dtype())) *x = x->to(DType::kFloat16);
    }
    const auto found = seeded_pass(*model, in, DType::kFloat32);
    EXPECT_EQ(found[0].dtype(), DType::kFloat16);
    EXPECT_TRUE(close(values(found[0]), values(exact[0]), 0.01));
    EXPECT_TRUE(
        close(values(seeded_pass(*model, in, DType::kBFloat16)[0]), values(exact[0]), 0.05));
  }
}

TEST(Int8Features, GiveWhatTheValuesThatTheyStandForGive) {
  for (Architecture architecture : zoo()) {
    if (architecture.options.in_channels == 0) continue;
    // The first layer aggregates after its product, and before.
    for (const std::int64_t hidden : {4, 8}) {
      SCOPED_TRACE(name_of(architecture.kind));
      if (takes_option(architecture.kind, "hidden_channels"))
        architecture.options.hidden_channels = hidden;
      const ZooInputs in(architecture);
      const auto model = seeded_model(architecture);
      model->eval();
      const Features x = quantize_features(in.x);
      const Values expected = values((*model)(in.graph, activations(x), in.inputs));
      EXPECT_TRUE(close(values((*model)(in.graph, x, in.inputs)), expected));
      const Autocast autocast(DType::kBFloat16);
      EXPECT_TRUE(close(values((*model)(in.graph, x, in.inputs)), expected, 0.05));
    }
  }
}

TEST(Int8Features, AreScaledFirstAndOnlyOnce) {
  const Features dense = relu(random_input({device().is_cpu() ? 9000 : 20, 64}, 0));
  for (const Features& x : {dense, Features::sparse_from(dense.values())}) {
    for (const Scaling scaling : {Scaling::kRows, Scaling::kColumns}) {
      const Scaler scaler = fit_scaler(x, scaling);
      const Features small = quantize_features(x, scaler);
      EXPECT_TRUE(close(values(activations(small)), values(scaler(x).to_dense()), 1.0 / 250));
      EXPECT_THAT([&] { scaler(small); }, refuses("scaled before they are quantised"));
      EXPECT_THAT([&] { small.to_dense(); }, refuses("call activations()"));
    }
  }
}

}  // namespace
}  // namespace nearhop::test
