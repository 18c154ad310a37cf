// Times the C++ interface. It answers the same lines of JSON as sweep/worker.py.
#include "../../timing.h"
#include "feature.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <iostream>

namespace sweep {
namespace {

using Json = nlohmann::json;

/// As sample() in sweep/feature.py.
std::vector<double> sample(const Tensors& results) {
  std::vector<double> numbers;
  for (const nh::Tensor& result : results) {
    const nh::Tensor flat = result.detach().contiguous().view({result.numel()});
    std::vector<double> values;
    double largest = 0;
    for (std::int64_t i = 0; i < flat.rows(); i += flat.rows() / 101 + 1) {
      largest = std::max(largest, std::abs(values.emplace_back(flat.narrow(0, i, 1).item())));
    }
    for (const double value : values) numbers.push_back(largest > 0 ? value / largest : 0);
  }
  return numbers;
}

class Worker {
 public:
  Json answer(const Json& request) {
    if (request.at(0) == "set_case") return set_case(request.at(2));
    if (request.at(0) == "time_repeat") return median_seconds(call_, request.at(2));
    if (request.at(0) == "time_first") return median_seconds([&] { method_()(); }, request.at(2));
    Tensors results;
    const double preparing = seconds_of([&] { call_ = method_(); });
    const double calling = seconds_of([&] { results = call_(); });
    return {preparing, calling, digest_ ? digest_(case_, results) : sample(results)};
  }

 private:
  Json set_case(const Json& fields) {
    method_ = nullptr;
    call_ = nullptr;
    const auto feature = enrolled<Features>().find(fields.at("feature"));
    if (feature == enrolled<Features>().end()) return Json::array();
    if (fields.at("graph") != case_.graph) load(fields.at("folder"), fields.at("graph"));
    if (fields.at("avx2")) nh::set_simd_target("AVX2");
    case_.width = fields.at("width");
    case_.backward = fields.at("backward");
    method_ = feature->second(case_);
    digest_ = enrolled<Digests>()[feature->first];
    return method_ ? Json::array({"C++"}) : Json::array();
  }

  void load(const std::string& folder, const std::string& graph) {
    const nh::NpzReader file(std::filesystem::path(folder) / (graph + ".npz"));
    const nh::Tensor edges = file.read("edge_index");
    const auto ends = [&](int side) { return edges.narrow(0, side, 1).view({edges.cols()}); };
    case_ = {.folder = folder,
             .graph = graph,
             .src = ends(0),
             .dst = ends(1),
             .batch = file.read("batch"),
             .pool = file.read("pool")};
  }

  Case case_;
  Method method_;
  Call call_;
  Digest digest_;
};

}  // namespace
}  // namespace sweep

int main(int argc, char** argv) try {
  nearhop::set_num_threads(std::stoi(argv[argc - 1]));
  sweep::Worker worker;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << worker.answer(nlohmann::json::parse(line)) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
