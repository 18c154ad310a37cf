// The C++ side of serving_benchmark.py. It answers the same lines of JSON as worker.py.
#include "timing.h"

#include <nearhop/datasets/npz.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/models/model_file.h>

#include <nlohmann/json.hpp>

#include <iostream>

namespace nh = nearhop;

namespace {

struct Request {
  nh::Tensor src;
  nh::Tensor dst;
  nh::Tensor x;
};

// Writes the model for Python's load_model, and its weights for the peers.
void write_model(const std::filesystem::path& folder, const std::string& name, std::int64_t width) {
  nh::Architecture architecture{nh::parse_model_kind(name),
                                {.in_channels = width, .hidden_channels = 64, .out_channels = 16}};
  if (name == "gat") {
    architecture.options.heads = 4;
    architecture.options.output_heads = 1;
  }
  const auto model = nh::make_model(architecture);
  nh::save_model(*model, folder / "model.safetensors");
  nh::NpzArrays weights;
  for (const auto& [key, tensor] : model->state_dict()) weights.emplace_back(key, tensor);
  nh::write_npz(folder / "weights.npz", weights);
}

class Server {
 public:
  void set_case(const std::filesystem::path& folder, const std::string& model) {
    const nh::NpzReader file(folder / "requests.npz");
    const nh::Tensor edges = file.read("edges");
    const nh::Tensor x = file.read("x");
    requests_.clear();
    for (std::int64_t i = 0; i < x.rows(); ++i) {
      const auto ends = [&](int side) {
        return edges.narrow(0, i, 1).narrow(1, side, 1).view({edges.shape()[2]});
      };
      requests_.push_back({ends(0), ends(1), x.narrow(0, i, 1).view({x.shape()[1], x.shape()[2]})});
    }
    write_model(folder, model, x.shape()[2]);
    model_ = nh::load_model(folder / "model.safetensors");
  }

  void serve() {
    for (const auto& [src, dst, x] : requests_) {
      answer_ = (*model_)(nh::Graph::from_edges(src, dst, x.rows()), x);
    }
  }

  /// The mean square of each column of the last answer.
  std::vector<double> digest() const {
    const std::vector<double> values = answer_.to_vector<double>();
    std::vector<double> means(answer_.cols());
    for (std::size_t i = 0; i < values.size(); ++i) {
      means[i % means.size()] += values[i] * values[i] / static_cast<double>(answer_.rows());
    }
    return means;
  }

 private:
  std::vector<Request> requests_;
  std::unique_ptr<nh::Model> model_;
  nh::Tensor answer_;
};

}  // namespace

int main(int argc, char** argv) try {
  nh::set_num_threads(std::stoi(argv[argc - 1]));
  Server server;
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = nlohmann::json::parse(line);
    nlohmann::json reply;
    if (request.at(0) == "set_case") {
      server.set_case(request.at(2).at("folder").get<std::string>(), request.at(2).at("model"));
      reply.push_back("C++");
    } else if (request.at(0) == "first_call") {
      reply.push_back(seconds_of([&] { server.serve(); }));
      reply.push_back(server.digest());
    } else {
      reply = median_seconds([&] { server.serve(); }, request.at(2));
    }
    std::cout << reply << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
