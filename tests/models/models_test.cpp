// What holds for every built-in model: its description, blocks, sparse features, threads and
// errors.
#include <thread>

#include "models/zoo.h"

namespace nearhop::test {
namespace {

std::unique_ptr<Model> on_device(const Architecture& architecture, bool training = false) {
  std::unique_ptr<Model> model = make_model(architecture);
  model->to(device());
  model->train(training);
  return model;
}

TEST(BuiltinModels, DescribeThemselvesAndGiveEachParameterAGradient) {
  for (const Architecture& architecture : zoo()) {
    SCOPED_TRACE(to_json(architecture));
    const auto model = on_device(architecture, true);
    EXPECT_EQ(model->architecture(), architecture);
    EXPECT_EQ(parse_architecture(to_json(architecture)), architecture);
    const Tensor out = ZooInputs(architecture).run(*model);
    EXPECT_EQ(out.shape(), (Shape{architecture.readout ? 2 : kZooNodes, model->out_channels()}));
    sum(out).backward();
    for (const auto& [name, parameter] : model->named_parameters()) {
      EXPECT_EQ(parameter.grad().defined(), name != "decoder.rel_emb") << name;
    }
  }
}

TEST(BuiltinModels, GiveTheWholeGraphsResultsOnBlocksWithEveryEdge) {
  const Tensor seeds = Tensor::of<int>({9, 2, 5});
  for (const Architecture& architecture : zoo()) {
    SCOPED_TRACE(to_json(architecture));
    const auto model = on_device(architecture);
    const ZooInputs data(architecture);
    const Sampling how = model->sampling(data.graph);
    const std::vector<int> fanouts(model->num_hops().value_or(1), kAllNeighbors);
    const Sample sample =
        sample_neighbors(how.graph.to(Device{}), seeds, fanouts, 0, how.options).to(device());
    const Tensor x = gather(data.x, sample.nodes);
    if (architecture.readout || architecture.kind == ModelKind::kH2gcn) {
      EXPECT_THAT([&] { (*model)(sample, x, data.inputs); }, refuses("needs whole graphs"));
      continue;
    }
    const Values expected = values(gather(data.run(*model), seeds.to(device())));
    EXPECT_TRUE(close(values((*model)(sample, x, data.inputs)), expected));
    EXPECT_TRUE(close(values((*model)(sample, Features::sparse_from(x), data.inputs)), expected));
  }
}

TEST(BuiltinModels, RefuseBlocksThatDoNotSuitThem) {
  const Architecture architecture = zoo().front();
  const auto gcn = on_device(architecture);
  const ZooInputs data(architecture);
  const auto run = [&](const std::vector<int>& fanouts) {
    const Sample sample =
        sample_neighbors(data.graph.to(Device{}), Tensor::of<int>({1}), fanouts).to(device());
    (*gcn)(sample, gather(data.x, sample.nodes));
  };
  EXPECT_THAT([&] { run({2}); }, refuses("expected 2 blocks"));
  EXPECT_THAT([&] { run({2, 2}); }, refuses("must carry weights"));
}

// Training steps take turns with evaluation, which must see the running statistics move.
std::vector<Tensor> short_run(const Architecture& architecture, bool is_planned) {
  manual_seed(1);
  const auto model = on_device(architecture);
  const ZooInputs data(architecture);
  Adam adam(model->parameters(), {.lr = 0.05});
  const auto step = [&] {
    model->train();
    adam.zero_grad();
    const Tensor out = data.run(*model);
    const Tensor loss = sum(mul(out, out));
    loss.backward();
    adam.step();
    return loss.detach();
  };
  const auto evaluate = [&] {
    const NoGrad no_grad;
    model->eval();
    return data.run(*model);
  };
  Plan training(step);
  Plan evaluation(evaluate);
  std::vector<Tensor> seen;
  for (int run = 0; run < 3; ++run) {
    seen.push_back(is_planned ? training.run().front() : step());
    seen.push_back(is_planned ? evaluation.run().front() : evaluate());
  }
  if (is_planned) {
    EXPECT_EQ(training.summary().recordings, 1);
    EXPECT_EQ(evaluation.summary().recordings, 1);
  }
  return seen;
}

TEST(BuiltinModels, TrainAndEvaluateInPlansAsTheyDoEagerly) {
  for (const Architecture& architecture : zoo()) {
    SCOPED_TRACE(to_json(architecture));
    const std::vector<Tensor> planned = short_run(architecture, true);
    const std::vector<Tensor> eager = short_run(architecture, false);
    for (std::size_t i = 0; i < eager.size(); ++i)
      EXPECT_TRUE(same_bits(planned[i], eager[i])) << i;
  }
}

TEST(BuiltinModels, RunWithinABudgetWithTheirScalingOnTheCpu) {
  for (const Architecture& architecture : zoo()) {
    SCOPED_TRACE(to_json(architecture));
    const auto model = on_device(architecture);
    model->set_requires_grad(false);
    const ZooInputs data(architecture);
    if (architecture.options.in_channels > 0) {
      model->set_scaler(fit_scaler(data.x, Scaling::kColumns));
    }
    const Tensor out = run_within({.bytes = 64 << 20}, [&] { return data.run(*model); });
    EXPECT_TRUE(close(values(out), values(data.run(*model))));
  }
}

TEST(BuiltinModels, ServeManyThreadsAtOnceOnTheCpu) {
  for (const Architecture& architecture : zoo()) {
    const auto model = on_device(architecture);
    const Tensor expected = ZooInputs(architecture).run(*model);
    const ZooInputs fresh(architecture);  // so that they race for what the graph remembers
    std::vector<Tensor> results(4);
    {
      std::vector<std::jthread> threads;
      threads.reserve(results.size());
      for (Tensor& result : results) threads.emplace_back([&] { result = fresh.run(*model); });
    }
    for (const Tensor& result : results) EXPECT_TRUE(same_bits(result, expected));
  }
}

TEST(BuiltinModels, RefuseOptionsThatMakeNoSense) {
  const auto building = [](const std::string& json) {
    return [json] { make_model(parse_architecture(json)); };
  };
  EXPECT_THAT([] { GCN({.in_channels = 1, .num_layers = 1, .out_channels = 1, .K = 3}); },
              refuses("gcn: this model takes no K"));
  for (const auto& [json, error] : std::vector<std::pair<std::string, std::string>>{
           {R"({"kind": "gcn", "heads": 2})", "takes no 'heads'"},
           {R"({"kind": "gnc"})", "found 'gnc'"},
           {R"({"num_layers": -1})", "expected a count, found -1"},
           {R"({"num_layers": 4000000000})", "expected a count"},
           {R"({"num_layers": 2000000000})", "at most 10000"},
           {R"({"dropout": "half"})", "expected a number, found string"},
           {R"({"hidden_channels": 2})", "exactly one of in_channels"},
           {R"({"kind": "rgcn", "in_channels": 1, "hidden_channels": 2})", "num_relations"},
           {R"({"kind": "h2gcn", "in_channels": 1, "hidden_channels": 2, "num_layers": 70})",
            "at most 8"},
           {R"({"kind": "sgc", "readout": {"out_channels": 1, "per_layer": true}})", "a stack"},
           {R"({"readout": {}, "links": {}})", "and no links"},
           {"{", "not valid JSON"}}) {
    EXPECT_THAT(building(json), refuses(error)) << json;
  }
}

TEST(BuiltinModels, RefuseInputsThatDoNotFit) {
  const std::vector<Architecture> all = zoo();
  const Architecture& molecules = all.back();
  const auto gine = on_device(molecules);
  const ZooInputs data(molecules);
  EXPECT_THAT([&] { (*gine)(data.graph, data.x); }, refuses("edge_attr is missing"));
  EXPECT_THAT([&] { (*gine)(data.graph, {}, data.inputs); }, refuses("x is missing"));
  for (const double bad : {3.0, -1.0, 0.5, kNan}) {
    EXPECT_THAT([&] { (*gine)(data.graph, full({{kZooNodes, 2}}, bad), data.inputs); },
                refuses("x[0, 0] must be a category from 0 to 2"));
  }

  const auto rgcn = on_device(all[all.size() - 2]);
  EXPECT_THAT([&] { (*rgcn)(data.graph); }, refuses("needs relations"));
  EXPECT_THAT([&] { (*rgcn)(graph_of("0>1", kZooNodes), {}, data.inputs); },
              refuses("made for another graph"));
  EXPECT_THAT([&] { (*rgcn)(graph_of("0>1", 2), {}, data.inputs); }, refuses("the 14 nodes"));
  EXPECT_THAT([] { Relations(graph_of("0>1", 2), tensor_of(Ints{3}), 3); },
              refuses("edge_type[0]"));
}

TEST(RGCNConv, NeedsMemoryForItsEdgesAndNotForNodesTimesRelationsOnTheCpu) {
  constexpr std::int64_t kNumNodes = 20'000;
  constexpr std::int64_t kRelations = 500;  // every pair at width 8 would be 320 MB
  Ints types(30'000);
  for (std::size_t e = 0; e < types.size(); ++e) types[e] = RandomKey(0).below(e, kRelations);
  const Relations graph(Edges::random(kNumNodes, std::ssize(types), false, 0).graph(),
                        tensor_of(types), kRelations);
  const RGCNConv conv({8, 8, kRelations, 4});
  const Tensor x = leaf(random_input({kNumNodes, 8}, 0));
  EXPECT_LT(peak_growth([&] { sum(conv(graph, x)).backward(); }), 32 << 20);
}

TEST(APPNP, KeepsADroppedEdgeOutOnlyIfItsDropoutIsCumulative) {
  constexpr std::int64_t kNumNodes = 2000;
  Edges loops{kNumNodes, kNumNodes, Ints(kNumNodes)};
  for (std::int64_t node = 0; node < kNumNodes; ++node) loops.src[node] = node;
  loops.dst = loops.src;
  // A value survives both steps with probability 1/4, and is doubled twice, or else three times.
  for (const bool cumulative : {false, true}) {
    const APPNP layer({.K = 2, .alpha = 0, .dropout = 0.5, .cumulative_dropout = cumulative});
    const Values out = values(layer(loops.graph(), full({{kNumNodes, 1}}, 1)));
    EXPECT_NEAR(std::ranges::count(out, cumulative ? 8 : 4), kNumNodes / 4.0, 100);
  }
}

TEST(BatchNorm, LearnsStatisticsInTrainingAndUsesThemInEvaluation) {
  BatchNorm norm({.in_channels = 1, .eps = 0, .momentum = 1, .allow_single_element = true});
  norm.to(device());
  norm(matrix_of({1, 3, 5}));
  EXPECT_TRUE(close(values(norm(matrix_of({7}))), {2}));
  norm.eval();
  EXPECT_TRUE(close(values(norm(matrix_of({7, 9}))), {2, 3}));
  const NamedTensor count = norm.state_dict().back();
  EXPECT_EQ(count.name, "module.num_batches_tracked");
  EXPECT_EQ(count.tensor.item(), 1);
}

TEST(LayerNorm, NormalisesEachGraphUnlessToldToDoEachNode) {
  const Tensor x = matrix_of({1, 1, 3, 3, 0, 8}, 2);
  LayerNorm by_graph({.in_channels = 2, .eps = 0});
  by_graph.to(device());
  EXPECT_TRUE(close(values(by_graph.batched(x, tensor_of(Ints{0, 2, 3}))), {-1, -1, 1, 1, -1, 1}));
  EXPECT_TRUE(close(values(by_graph(x.narrow(0, 0, 2))), {-1, -1, 1, 1}));
  LayerNorm by_node({.in_channels = 2, .mode = LayerNormMode::kNode});
  by_node.to(device());
  EXPECT_TRUE(close(values(by_node(x)), {0, 0, 0, 0, -1, 1}));
}

TEST(Model, GroupsTheConvolutionsParametersApart) {
  const GCNII model({.in_channels = 3, .hidden_channels = 2, .num_layers = 5, .out_channels = 2});
  EXPECT_EQ(model.parameter_groups().convs.size(), 5);
  EXPECT_EQ(model.parameter_groups().others.size(), 4);
}

TEST(Module, LoadsAStateOnlyIfAllOfItFits) {
  Linear lin({2, 1});
  lin.to(device());
  const Values before = values(lin.weight());
  const NamedTensor weight{"weight", Tensor::of<double>({1, 2}, {1, 2})};
  const NamedTensor bias{"bias", Tensor::of<float>({3})};
  const auto loading = [&](const std::vector<NamedTensor>& state) {
    return [&lin, state] { lin.load_state_dict(state); };
  };
  EXPECT_THAT(loading({weight, {"bais", bias.tensor}}), refuses("missing bias; unexpected bais"));
  EXPECT_THAT(loading({weight, weight}), refuses("weight is given twice"));
  EXPECT_THAT(loading({weight, {"bias", weight.tensor}}),
              refuses("bias must be float32[1], found float64[1, 2]"));
  EXPECT_THAT(loading({weight, {"bias", Tensor::of<int>({3})}}), refuses("found int32[1]"));
  EXPECT_EQ(values(lin.weight()), before);
  loading({bias, weight})();
  EXPECT_EQ(lin(matrix_of({10, 100}, 2)).item(), 213);
}

}  // namespace
}  // namespace nearhop::test
