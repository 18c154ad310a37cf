// Internal: numbers the steps of a Workspace, saves their results now and then, and hands them back
// to a run that resumes. It is collective, among the ranks of its ScratchFolder.
#pragma once

#include <nearhop/jobs/embed/blocks.h>
#include <nearhop/jobs/embed/scratch.h>
#include <nearhop/jobs/embed/tall.h>

#include <map>

namespace nearhop {

class Journal {
 public:
  /// Without `scratch` it only counts. All matrices have this shape.
  Journal(ScratchFolder* scratch, const Shape& shape);

  /// The step in hand, from 1.
  std::int64_t step() const { return step_; }

  /// The result of `compute`, unless an earlier run got past this step. Then it is the saved one,
  /// brought to this layout and device, or undefined if no later step has a use for it.
  TallMatrix matrix_step(const Layout& layout, Device device,
                         const std::function<TallMatrix()>& compute);
  /// For a small result on the CPU. All of these are saved.
  Tensor tensor_step(const std::function<Tensor()>& compute);

 private:
  std::filesystem::path saved_path(std::int64_t rank, std::int64_t step) const;
  std::set<std::filesystem::path> open_saved_matrices();
  void checkpoint();
  TallMatrix keep(const TallMatrix& matrix, std::int64_t step) const;

  ScratchFolder* scratch_;
  Shape shape_;
  std::int64_t step_ = 0;
  std::int64_t steps_saved_ = 0;
  MethodState tensors_;
  /// By step: the results that may be in use, and the files of the last checkpoint.
  std::map<std::int64_t, TallMatrix::Watcher> matrices_;
  std::map<std::int64_t, TallMatrix> saved_;
};

}  // namespace nearhop
