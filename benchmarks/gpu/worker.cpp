// Times nearhop or cuSPARSE on a device. Requests and replies are lines of JSON: see workers.py.
//
//   gpu_benchmark nearhop|cuSPARSE DEVICE
#include <nearhop/graph/schedule.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>

#include "methods.h"

namespace nearhop::benchmark {
namespace {

using Json = nlohmann::json;

constexpr int kSkipped = 77;

// `values` again and again, so that large operands need neither a file nor a transfer.
Tensor repeated(const Tensor& values, const Shape& shape) {
  const Tensor flat = Tensor::empty({{shape.numel()}}, values.device());
  for (std::int64_t begin = 0; begin < flat.rows(); begin += values.rows()) {
    const std::int64_t length = std::min(values.rows(), flat.rows() - begin);
    flat.narrow(0, begin, length).copy_from(values.narrow(0, 0, length));
  }
  return flat.view(shape);
}

DType dtype_named(const std::string& name) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kInt8}) {
    if (name == to_string(dtype)) return dtype;
  }
  throw InvalidArgument("there is no benchmark in " + name);
}

Json digest_of(const Tensor& result) {
  constexpr std::int64_t kChunk = 1 << 24;
  const Tensor flat = result.contiguous().view({result.numel()});
  std::vector<double> sample;
  for (std::int64_t i = 0; i < flat.rows(); i += flat.rows() / 499 + 1) {
    sample.push_back(flat.narrow(0, i, 1).item());
  }
  double squares = 0;
  for (std::int64_t i = 0; i < flat.rows(); i += kChunk) {
    const Tensor chunk = flat.narrow(0, i, std::min(kChunk, flat.rows() - i)).to(DType::kFloat64);
    squares += sum(mul(chunk, chunk)).item();
  }
  return {{"size", flat.rows()}, {"norm", std::sqrt(squares)}, {"sample", sample}};
}

class Worker {
 public:
  Worker(Device device, std::string version, decltype(&our_methods) methods_for)
      : device_(device), version_(std::move(version)), methods_for_(methods_for) {}

  Json answer(const Json& request) {
    const auto name = request.at(0).get<std::string>();
    if (name == "version") return version_;
    if (name == "set_case") return set_case(request.at(1));
    if (name == "first_call") return first_call(request.at(1));
    if (name == "time") return time(request.at(1), request.at(2));
    if (name == "is_scheduled") return is_scheduled();
    if (name == "clear") return clear();
    throw InvalidArgument("unknown request " + name);
  }

 private:
  template <class Work>
  double seconds_of(const Work& work) const {
    synchronize(device_);
    const auto start = std::chrono::steady_clock::now();
    work();
    synchronize(device_);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  const Graph& graph_at(const std::string& path) {
    if (!graphs_.contains(path)) {
      const NpzReader file(path);
      const Tensor offsets = file.read("offsets");
      graphs_[path] = Graph::from_csr(offsets, file.read("src"), offsets.rows() - 1);
    }
    return graphs_[path];
  }

  // Each case gets a copy of the graph that remembers nothing, and so shows what a new one costs.
  Json set_case(const Json& given) {
    problem_ = {given.at("op"), {}, {}, dtype_named(given.at("dtype")), given.at("is_blas")};
    if (!given.at("graph").is_null()) problem_.graph = graph_at(given.at("graph")).to(device_);
    const Tensor noise = NpzReader(given.at("noise").get<std::string>()).read("noise").to(device_);
    for (const Json& extents : given.at("shapes")) {
      const Tensor row = noise.narrow(0, std::ssize(problem_.operands), 1).view({noise.cols()});
      problem_.operands.push_back(repeated(row, Shape(extents.get<std::vector<std::int64_t>>())));
    }
    steps_.clear();
    methods_ = methods_for_(problem_);
    Json names = Json::array();
    for (const auto& method : methods_) names.push_back(method.first);
    return names;
  }

  const Step& step_of(const std::string& method) {
    if (!steps_.contains(method)) steps_.emplace(method, methods_.at(method)());
    return steps_.at(method);
  }

  Json first_call(const std::string& method) {
    Results results;
    Json reply{{"preparation", seconds_of([&] { step_of(method); })},
               {"first", seconds_of([&] { results = step_of(method)(); })}};
    for (const Tensor& result : results) reply["digest"].push_back(digest_of(result));
    return reply;
  }

  // Short calls are queued back to back, as in training, or the wait would be most of their time.
  double time(const std::string& method, double at_least) {
    const Step& step = step_of(method);
    const double once = seconds_of(step);
    const auto calls = static_cast<int>(at_least / once);
    const auto all = [&] {
      for (int call = 0; call < calls; ++call) step();
    };
    return calls == 0 ? once : seconds_of(all) / calls;
  }

  bool is_scheduled() const {
    constexpr std::int64_t kRowBeyondAnyCache = 1 << 30;
    const Structure& structure = problem_.graph.structure();
    return earns_schedule(structure, kRowBeyondAnyCache) &&
           row_schedule(structure).order.size() > 0;
  }

  // The workers share the device's memory.
  Json clear() {
    steps_.clear();
    methods_.clear();
    problem_ = {};
    release_cached_memory(device_);
    return nullptr;
  }

  Device device_;
  std::string version_;
  decltype(&our_methods) methods_for_;
  std::map<std::string, Graph> graphs_;
  Case problem_;
  Methods methods_;
  std::map<std::string, Step> steps_;
};

Worker worker_for(const std::string& library, Device device) {
  if (library == "nearhop") return {device, device_name(device), our_methods};
#ifdef NEARHOP_HAS_CUSPARSE
  if (library == "cuSPARSE") return {device, cusparse_version(), cusparse_methods};
#endif
  throw InvalidArgument("this build has no " + library);
}

void serve(Worker worker, Device device) {
  // Libraries print things, so the replies get a descriptor of their own.
  const int replies = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = {{"value", worker.answer(Json::parse(line))}};
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
      synchronize(device);  // After a fault this throws too, and only a new process can go on.
    }
    dprintf(replies, "%s\n", reply.dump().c_str());
  }
}

}  // namespace
}  // namespace nearhop::benchmark

int main(int argc, char** argv) try {
  using namespace nearhop;
  if (argc != 3) throw Error("usage: gpu_benchmark nearhop|cuSPARSE DEVICE");
  const Device device = Device::parse(argv[2]);
  require_available(device);
  benchmark::serve(benchmark::worker_for(argv[1], device), device);
} catch (const nearhop::InvalidArgument& error) {
  std::cerr << error.what() << '\n';
  return nearhop::benchmark::kSkipped;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
