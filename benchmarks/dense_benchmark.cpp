// Measures the machine's limits, and the dense products of the reference epoch. Prints JSON.
//
//   dense_benchmark limits|products THREADS [SIMD_TARGET]
#include <nearhop/nearhop.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "peak_flops.h"
#include "timing.h"

namespace nh = nearhop;

namespace {

template <class Work>
double steady_seconds(const Work& work) {
  work();
  return median_seconds(work, 0.25);
}

// Reading alone, or reading and streaming out together: whichever moves more.
double memory_bandwidth() {
  const nh::Tensor ones = nh::Tensor::full({{1 << 28}}, 1);
  const double bytes = 4.0 * static_cast<double>(ones.numel());
  return std::max(bytes / steady_seconds([&] { nh::sum(ones); }),
                  2 * bytes / steady_seconds([&] { nh::relu(ones); }));
}

double peak_flops() {
  double operations = 0;
  const double seconds = steady_seconds([&] {
    operations = nh::parallel_reduce(
        64L * nh::num_threads(), 1, 0.0,
        [](auto /*begin*/, auto /*end*/) { return nh::cpu::run_multiply_adds(1 << 18); });
  });
  return operations / seconds;
}

nlohmann::ordered_json limits() {
  return {{"bytes_per_second", memory_bandwidth()}, {"peak_flops", peak_flops()}};
}

nlohmann::ordered_json product_rates() {
  constexpr std::int64_t kRows = 169'343;
  nlohmann::ordered_json rates;
  for (const auto& [in, out] : {std::pair(128, 256), std::pair(256, 256), std::pair(256, 40)}) {
    const nh::Tensor x = nh::random_normal({{kRows, in}});
    const nh::Tensor weight = nh::random_normal({{out, in}});
    const nh::Tensor grad = nh::random_normal({{kRows, out}});
    const nh::Epilogue fused{
        .bias = nh::random_normal({{out}}), .activation = nh::Activation::kRelu, .dropout = 0.5};
    const std::string name = std::to_string(in) + " to " + std::to_string(out);
    const double flops = 2.0 * kRows * in * out;
    rates[name + ", with bias, ReLU and dropout"] =
        flops / steady_seconds([&] { nh::linear(x, weight, fused); });
    rates[name + ", input's gradient"] = flops / steady_seconds([&] { nh::matmul(grad, weight); });
    rates[name + ", weight's gradient"] =
        flops / steady_seconds([&] { nh::matmul(grad, x, {.trans_a = true}); });
    if (in != out) continue;
    const nh::Tensor hidden = nh::dropout(nh::relu(x), 0.5);
    rates[name + ", 75% zeros (counted)"] =
        flops / steady_seconds([&] { nh::linear(hidden, weight, fused); });
  }
  return rates;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("expected limits or products, and a count of threads");
  nh::set_num_threads(std::stoi(argv[2]));
  if (argc > 3) nh::set_simd_target(argv[3]);
  const auto result = argv[1] == std::string_view("limits") ? limits() : product_rates();
  std::cout << result.dump(2) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
