// Internal: runs the steps of a program in a workspace, again and again.
#pragma once

#include <nearhop/engine/executor/feeds.h>
#include <nearhop/engine/executor/workspace.h>

#include <memory>

namespace nearhop::gpu {
class LaunchGraph;
}

namespace nearhop::executor {

/// Whether this thread is running a plan's steps. A kernel then prepares for reuse at once, since
/// a CUDA graph will repeat its choices without asking again.
bool is_replaying();

class Replay {
 public:
  Replay(Program program, bool is_timed);

  /// Whether each tensor that the steps were given has the memory, and the role, that it had.
  bool still_holds() const;
  std::vector<Tensor> run(Workspace& workspace);

  const Program& program() const { return program_; }
  const Placement& placement() const { return placement_; }
  Device device() const { return device_; }
  std::int64_t num_graphs() const;
  /// Of each step. The first run prepares graphs, so it counts only if it is the only one.
  std::vector<double> mean_seconds() const;

 private:
  // Steps up to `end`, which are launched as a graph if there is one.
  struct Stretch {
    std::int64_t end;
    std::shared_ptr<const gpu::LaunchGraph> graph;
  };

  void bind(Workspace& workspace);
  void run_step(std::int64_t index, const Context& context, Workspace& workspace);
  void run_on_cpu(const Context& context, Workspace& workspace);
  void run_timed(const Context& context, Workspace& workspace);
  void run_on_gpu(const Context& context, Workspace& workspace);
  void capture(const std::vector<bool>& needs_host, const Context& context, Workspace& workspace);
  std::vector<Tensor> hand_out();

  Program program_;
  Device device_;
  Feeds feeds_;
  std::vector<std::pair<Storage*, std::uint64_t>> operands_;  // and their times_replaced
  std::vector<Storage*> written_;
  Placement placement_;
  std::vector<Tensor> handed_out_;
  std::int64_t steps_before_update_ = 0;  // of any parameter
  std::int64_t feeds_before_update_ = 0;

  std::int64_t generation_ = -1;  // of the workspace, when the values were bound to it
  std::int64_t runs_ = 0;
  std::vector<double> seconds_;  // empty unless timed
  std::vector<bool> needs_host_;
  std::vector<Stretch> stretches_;
};

}  // namespace nearhop::executor
