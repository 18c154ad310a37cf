// What an embedding method declares, gets and gives. The job around it reads the graph, holds the
// memory limit, resumes, aligns and writes.
//
// To add a method, define a function that returns its EmbedMethod, and list it in method.cpp. Its
// parameters then are flags of `nearhop embed`, keywords of nh.embed, and entries of the manifest.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/graph/ids.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace nearhop {

class TallMatrix;
class Workspace;

inline constexpr std::int64_t kMaxEmbeddingDim = 4096;

struct MethodParameter {
  enum class Kind : std::uint8_t { kWhole, kReal, kFile };

  /// Such as "walk_length", whose flag is --walk-length. Methods that share a name share its kind.
  std::string_view name;
  std::string_view help;
  Kind kind = Kind::kWhole;
  /// For numbers. A file is empty unless it is given.
  double default_value = 0;
  double low = 0;
  double high = std::numeric_limits<std::int32_t>::max();
};

/// All that decides the vectors of a graph.
struct MethodSettings {
  std::string method = "prone";
  std::int64_t dim = 128;
  std::uint64_t seed = 0;
  Device device{};
  /// The method's parameters, by name. The job checks them and adds those left out, before the
  /// method sees them. The files' contents count among the job's inputs.
  std::map<std::string, double> numbers{};
  std::map<std::string, std::filesystem::path> files{};

  std::int64_t whole(const std::string& name) const {
    return static_cast<std::int64_t>(numbers.at(name));
  }
};

struct GraphSize {
  std::int64_t num_nodes = 0;
  /// As stored: an undirected edge between two nodes counts twice.
  std::int64_t num_edges = 0;
  bool weighted = false;
  bool directed = false;
};

/// What a method needs to carry on: tensors by name.
using MethodState = std::map<std::string, Tensor>;

/// What a method that holds the whole graph gets. Call it from one thread.
class EmbedTask {
 public:
  virtual ~EmbedTask() = default;

  virtual const MethodSettings& settings() const = 0;
  virtual const GraphSize& size() const = 0;
  /// Square, on the CPU and in CSR order, with nodes numbered by sorted id and repeated pairs
  /// merged. No weight is negative. Unless it is directed it is symmetric, in its weights too.
  virtual const Graph& graph() const = 0;
  /// Drawing a node's random numbers from RandomKey(seed).fork(ids().hash(node)) keeps them the
  /// same as other nodes come and go.
  virtual const Ids& ids() const = 0;
  /// The paths that the graph was read from. None for a graph or a table in memory.
  virtual const std::vector<std::filesystem::path>& inputs() const = 0;

  /// Call it every second or so. It throws if the user has interrupted the job.
  virtual void progress(std::int64_t done, std::int64_t total) = 0;
  /// Call it wherever the method could carry on from. Now and then, by the clock, it calls `state`
  /// and saves the result.
  virtual void checkpoint(const std::function<MethodState()>& state) = 0;
  /// What a killed run last saved, on the CPU. Empty in a new run, and at a second call.
  virtual MethodState take_saved_state() = 0;
};

struct MethodNeeds {
  /// At the peak, with the result but without the graph and its ids.
  std::int64_t memory_bytes = 0;
  /// Of the state that it hands to checkpoint().
  std::int64_t state_bytes = 0;
};

struct EmbedMethod {
  std::string_view name;
  std::vector<MethodParameter> parameters{};
  bool runs_on_gpu = false;
  /// Optional, and called before the graph is read: refuses settings, or changes them, as a saved
  /// model fixes `dim`.
  void (*settle)(MethodSettings&) = nullptr;

  /// A method has either these two, and holds the graph and its vectors in memory. `run` returns
  /// float32 [nodes, dim] on any device.
  MethodNeeds (*needs)(const GraphSize&, const MethodSettings&) = nullptr;
  Tensor (*run)(EmbedTask&) = nullptr;

  /// Or it has this one, and leaves memory, progress and checkpoints to the Workspace. It holds at
  /// most this many tall matrices and sparse matrices at a time.
  TallMatrix (*run_in_tiles)(Workspace&, const MethodSettings&) = nullptr;
  int num_tall = 0;
  int num_sparse = 0;
};

/// The default comes first.
const std::vector<EmbedMethod>& embed_methods();

/// Checks the settings, adds the parameters that were left out, and returns their method.
const EmbedMethod& settle_method(MethodSettings& settings);

}  // namespace nearhop
