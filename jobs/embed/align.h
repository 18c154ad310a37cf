// Internal: rotates an embedding to match an earlier one on the ids that they share (orthogonal
// Procrustes). A rotation changes no length, and no angle between two of the new vectors.
//
// It is collective. Each rank reads all of the earlier embedding, and keeps the rows of its own
// ids.
#pragma once

#include <nearhop/jobs/embed/workspace.h>

namespace nearhop {

class Alignment {
 public:
  /// Reads the earlier embedding. Throws FileError unless it has this width and some of these ids.
  Alignment(const std::filesystem::path& path, const InputGraph& graph, std::int64_t dim,
            const Layout& layout);

  /// The counts are known from the start, and the rest after apply().
  const Drift& drift() const { return drift_; }

  /// `work` is on the CPU.
  TallMatrix apply(Workspace& work, TallMatrix x);

 private:
  void read(const std::filesystem::path& path, const Ids& ids, const Layout& layout);
  void take(const IdVectors& part, const Ids& ids);
  void summarize(const std::vector<float>& unaligned, std::vector<float> aligned,
                 const InputGraph& graph);

  std::string name_;
  /// By the own nodes, with zeros for those that were not there.
  TallMatrix previous_;
  std::vector<bool> is_shared_;
  Drift drift_;
};

}  // namespace nearhop
