// Trains a two-layer GCN with a loop of one's own.
//
//   training_loop [DATA.npz]     (without a file, on a generated graph)
#include <nearhop/nearhop.h>

#include <cstdio>

namespace nh = nearhop;

int main(int argc, char** argv) try {
  const nh::Device device = nh::devices().back();
  const nh::Dataset data =
      (argc > 1 ? nh::read_dataset(argv[1]) : nh::generate_dataset()).to(device);
  nh::require_trainable(data);

  nh::manual_seed(0);
  nh::GCN model({.in_channels = data.x.cols(),
                 .hidden_channels = 16,
                 .out_channels = data.num_classes,
                 .dropout = 0.5});
  model.to(device);
  nh::Adam adam(model.parameters(), {.lr = 0.01, .weight_decay = 5e-4});

  for (int epoch = 1; epoch <= 200; ++epoch) {
    adam.zero_grad();
    const nh::Tensor loss = nh::cross_entropy(model(data.graph, data.x), data.y, data.train);
    loss.backward();
    adam.step();
    if (epoch % 50 == 0) std::printf("epoch %3d  loss %.4f\n", epoch, loss.item());
  }

  model.eval();
  const nh::NoGrad no_grad;
  std::printf("test accuracy %.3f\n", nh::accuracy(model(data.graph, data.x), data.y, data.test));
} catch (const nh::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
