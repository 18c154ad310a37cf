// Internal: one run of a method, from a graph that has been read to its finished vectors.
#pragma once

#include <nearhop/jobs/embed/input_graph.h>
#include <nearhop/jobs/embed/tall.h>

#include <chrono>

namespace nearhop {

class EmbedRun {
 public:
  /// Checks all that can be checked before the graph is read. `options` must outlive it.
  explicit EmbedRun(const EmbedOptions& options, const InputPaths& inputs = {});

  const EmbedMethod& method() const { return *method_; }
  EmbedReport& report() { return report_; }

  void warn(std::string warning);
  /// The seconds since the last call, or since the start.
  double lap();

  /// Call it as soon as the graph is read.
  void describe(const InputGraph& graph);
  /// For a run with no limit. Throws OutOfMemory if the method plainly cannot fit.
  Layout unlimited_layout(const InputGraph& graph) const;

  /// On the CPU, aligned and checked. Without `scratch` there are no checkpoints.
  TallMatrix vectors(InputGraph& graph, const InputPaths& inputs, const Layout& layout,
                     ScratchFolder* scratch);

 private:
  void check_vectors(Workspace& work, const TallMatrix& vectors);

  const EmbedOptions* options_;
  EmbedReport report_;
  const EmbedMethod* method_;
  std::chrono::steady_clock::time_point last_lap_ = std::chrono::steady_clock::now();
};

}  // namespace nearhop
