#include <nearhop/engine/executor/program.h>
#include <nearhop/engine/executor/spill.h>

namespace nearhop::executor {

SpilledMatrix::SpilledMatrix(const std::filesystem::path& folder, const Shape& shape, DType dtype,
                             std::int64_t staging_bytes)
    : file_(File::scratch(folder)),
      rows_(shape.rows()),
      cols_(shape.cols()),
      staging_bytes_(staging_bytes) {
  // Writing part of a panel reads the rest, which may not have been written yet.
  file_.resize(shape.numel() * static_cast<std::int64_t>(size_of(dtype)));
}

// Calls visit(offset in the file, a buffer for that run, the columns of the buffer that `part`
// covers, and that piece of `part`).
template <class Visit>
void SpilledMatrix::for_each_run(std::int64_t row, std::int64_t col, const Tensor& part,
                                 const Visit& visit) const {
  const Tensor matrix = part.view({part.rows(), part.cols()});
  const std::int64_t item = item_bytes(part);
  const std::int64_t most_rows =
      std::min(part.rows(), std::max<std::int64_t>(staging_bytes_ / (kPanelCols * item), 1));
  const Tensor staging = Tensor::empty({{most_rows * kPanelCols}, part.dtype()});
  for (std::int64_t panel = col - col % kPanelCols; panel < col + part.cols();
       panel += kPanelCols) {
    const std::int64_t width = std::min(kPanelCols, cols_ - panel);
    const std::int64_t first = std::max(col, panel);
    const std::int64_t covered = std::min(col + part.cols(), panel + width) - first;
    for (std::int64_t done = 0; done < part.rows(); done += most_rows) {
      const std::int64_t rows = std::min(most_rows, part.rows() - done);
      Tensor run = staging.narrow(0, 0, rows * width).view({rows, width});
      visit((panel * rows_ + (row + done) * width) * item, run,
            run.narrow(1, first - panel, covered),
            matrix.narrow(0, done, rows).narrow(1, first - col, covered));
    }
  }
}

void SpilledMatrix::read(std::int64_t row, std::int64_t col, const Tensor& part) const {
  for_each_run(row, col, part,
               [&](std::int64_t offset, Tensor& run, const Tensor& covered, Tensor piece) {
                 load(offset, run);
                 piece.copy_from(covered);
               });
}

void SpilledMatrix::write(std::int64_t row, std::int64_t col, const Tensor& part) const {
  for_each_run(row, col, part,
               [&](std::int64_t offset, Tensor& run, Tensor covered, const Tensor& piece) {
                 if (covered.cols() < run.cols()) load(offset, run);
                 covered.copy_from(piece);
                 file_.write(offset, run.matrix().data, bytes_of(run));
               });
}

void SpilledMatrix::load(std::int64_t offset, Tensor& run) const {
  file_.read(offset, run.mutable_matrix().data, bytes_of(run));
}

}  // namespace nearhop::executor
