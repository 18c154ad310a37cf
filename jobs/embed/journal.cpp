// A checkpoint holds "steps", each small result as "tensor-STEP", and a table "matrices" with a row
// for each file that goes with it.
//
// Each rank syncs the files of its own rows, and only then does the first write the one checkpoint
// that lists them all. So ranks cannot disagree on it, whenever they are killed.
#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/journal.h>

#include <charconv>
#include <set>

namespace nearhop {
namespace {

constexpr std::int64_t kSavedPanelCols = 16;

struct SavedMatrix {
  std::int64_t rank;
  std::int64_t step;
  std::int64_t panel_cols;
  std::int64_t hash;
};
constexpr std::int64_t kFields = sizeof(SavedMatrix) / sizeof(std::int64_t);

std::string tensor_name(std::int64_t step) { return fmt::format("tensor-{}", step); }

std::int64_t hash_of(const std::filesystem::path& path) {
  constexpr int kDigits = 15;
  const std::string digits = describe_file(path).hash;
  std::int64_t hash = 0;
  std::from_chars(digits.data(), digits.data() + kDigits, hash, 16);
  return hash;
}

void copy_rows(const TallMatrix& from, const TallMatrix& to) {
  const std::int64_t rows = from.shape().rows();
  for_each_block(ceil_div(rows, kDenseBlockRows), 1, [&](std::int64_t block) {
    const std::int64_t begin = block * kDenseBlockRows;
    to.write(begin, 0, from.rows(begin, std::min(rows, begin + kDenseBlockRows)));
  });
}

}  // namespace

Journal::Journal(ScratchFolder* scratch, const Shape& shape) : scratch_(scratch), shape_(shape) {
  if (scratch_ == nullptr) return;
  tensors_ = scratch_->saved_state();
  scratch_->remove_matrices_but(tensors_.empty() ? std::set<std::filesystem::path>()
                                                 : open_saved_matrices());
}

std::filesystem::path Journal::saved_path(std::int64_t rank, std::int64_t step) const {
  return scratch_->folder() / matrix_file_name(fmt::format("saved-{}", rank), step);
}

// Returns the files of all ranks.
std::set<std::filesystem::path> Journal::open_saved_matrices() {
  steps_saved_ = static_cast<std::int64_t>(tensors_.at("steps").item());
  const auto fields = tensors_.at("matrices").to_vector<std::int64_t>();
  std::set<std::filesystem::path> paths;
  for (std::size_t at = 0; at < fields.size(); at += kFields) {
    const SavedMatrix saved{fields[at], fields[at + 1], fields[at + 2], fields[at + 3]};
    const std::filesystem::path path = saved_path(saved.rank, saved.step);
    paths.insert(path);
    if (saved.rank != scratch_->ranks().rank()) continue;
    if (!std::filesystem::exists(path) || hash_of(path) != saved.hash) {
      scratch_->refuse(path.filename().string() + " is missing or damaged");
    }
    saved_[saved.step] = TallMatrix::open(path, shape_, saved.panel_cols);
  }
  return paths;
}

TallMatrix Journal::matrix_step(const Layout& layout, Device device,
                                const std::function<TallMatrix()>& compute) {
  TallMatrix result;
  if (++step_ > steps_saved_) {
    result = compute();
  } else if (const auto saved = saved_.find(step_); saved == saved_.end()) {
    return {};
  } else if (layout.in_files()) {
    result = saved->second.alias();
  } else {
    result = TallMatrix(Tensor::empty({shape_}, device));
    copy_rows(saved->second, result);
  }
  matrices_.emplace(step_, result);
  checkpoint();
  return result;
}

Tensor Journal::tensor_step(const std::function<Tensor()>& compute) {
  if (++step_ > steps_saved_) {
    tensors_[tensor_name(step_)] = compute();
    checkpoint();
  }
  return tensors_.at(tensor_name(step_));
}

// A matrix that is in a file already is only given a name that lasts.
TallMatrix Journal::keep(const TallMatrix& matrix, std::int64_t step) const {
  const std::filesystem::path path = saved_path(scratch_->ranks().rank(), step);
  TallMatrix file = matrix.alias();
  if (matrix.values().defined()) {
    file = TallMatrix::create(path, shape_, kSavedPanelCols);
    copy_rows(matrix, file);
  }
  file.keep_as(path);
  return file;
}

void Journal::checkpoint() {
  if (scratch_ == nullptr || step_ <= steps_saved_) return;
  std::map<std::int64_t, TallMatrix> files;
  const bool has_saved = scratch_->checkpoint([&] {
    const Ranks& ranks = scratch_->ranks();
    std::vector<std::int64_t> fields;
    for (const auto& [step, watcher] : matrices_) {
      const TallMatrix matrix = watcher.get();
      if (!matrix.defined()) continue;
      const TallMatrix& file = files[step] =
          saved_.contains(step) ? saved_.at(step) : keep(matrix, step);
      fields.insert(fields.end(), {ranks.rank(), step, file.panel_cols(), hash_of(file.path())});
    }
    std::vector<std::int64_t> table;
    for (const Tensor& rows : ranks.gather(Tensor::of(fields))) {
      std::ranges::copy(rows.to_vector<std::int64_t>(), std::back_inserter(table));
    }
    tensors_["steps"] = Tensor::of(std::vector{step_});
    tensors_["matrices"] = Tensor::of(table);
    return tensors_;
  });
  if (!has_saved) return;
  for (const auto& [step, file] : saved_) {
    if (!files.contains(step)) std::filesystem::remove(file.path());
  }
  saved_ = std::move(files);
}

}  // namespace nearhop
