#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/jobs/embed/tall.h>

namespace nearhop {
namespace {

constexpr std::int64_t kFloatBytes = sizeof(float);

class PanelFile {
 public:
  PanelFile(File file, std::filesystem::path path, const Shape& shape, std::int64_t panel_cols)
      : file_(std::move(file)), path_(std::move(path)), shape_(shape), panel_cols_(panel_cols) {}
  PanelFile(const PanelFile&) = delete;
  PanelFile& operator=(const PanelFile&) = delete;
  ~PanelFile() {
    std::error_code ignored;
    if (!is_kept_) std::filesystem::remove(path_, ignored);
  }

  const File& file() const { return file_; }
  const std::filesystem::path& path() const { return path_; }
  std::int64_t panel_cols() const { return panel_cols_; }

  void read(std::int64_t row, std::int64_t col, const Tensor& part) const {
    const std::int64_t end = col + part.cols();
    for (std::int64_t panel = col - col % panel_cols_; panel < end; panel += panel_cols_) {
      const std::int64_t first = std::max(panel, col);
      const std::int64_t count = std::min(panel + width(panel), end) - first;
      Tensor target = part.narrow(1, first - col, count);
      const bool is_direct = count == width(panel) && target.is_contiguous();
      Tensor run = is_direct ? target : Tensor::empty({{part.rows(), width(panel)}});
      file_.read(offset(row, panel), run.mutable_data<float>(), run.numel() * kFloatBytes);
      if (!is_direct) target.copy_from(run.narrow(1, first - panel, count));
    }
  }

  void write(std::int64_t row, std::int64_t col, const Tensor& part) const {
    for (std::int64_t panel = col; panel < col + part.cols(); panel += panel_cols_) {
      const Tensor run = part.narrow(1, panel - col, width(panel)).to(Device{}).contiguous();
      file_.write(offset(row, panel), run.data<float>(), run.numel() * kFloatBytes);
    }
  }

  void keep_as(const std::filesystem::path& path) {
    if (path != path_) std::filesystem::rename(path_, path);
    path_ = path;
    is_kept_ = true;
  }
  bool is_kept() const { return is_kept_; }

 private:
  // A panel goes by its first column.
  std::int64_t width(std::int64_t panel) const {
    return std::min(panel_cols_, shape_.cols() - panel);
  }
  std::int64_t offset(std::int64_t row, std::int64_t panel) const {
    return (panel * shape_.rows() + row * width(panel)) * kFloatBytes;
  }

  File file_;
  std::filesystem::path path_;
  Shape shape_;
  std::int64_t panel_cols_;
  bool is_kept_ = false;
};

}  // namespace

struct TallMatrix::Data {
  Shape shape;
  Tensor values;
  std::shared_ptr<PanelFile> panels;
};

TallMatrix::TallMatrix(Tensor values) : data_(std::make_shared<Data>()) {
  data_->shape = values.shape();
  data_->values = std::move(values);
}

TallMatrix TallMatrix::create(const std::filesystem::path& path, const Shape& shape,
                              std::int64_t panel_cols) {
  auto panels =
      std::make_shared<PanelFile>(File::create(path, path.string()), path, shape, panel_cols);
  panels->file().resize(shape.numel() * kFloatBytes);
  TallMatrix matrix;
  matrix.data_ = std::make_shared<Data>(Data{shape, {}, std::move(panels)});
  return matrix;
}

TallMatrix TallMatrix::open(const std::filesystem::path& path, const Shape& shape,
                            std::int64_t panel_cols) {
  auto panels = std::make_shared<PanelFile>(File::open(path), path, shape, panel_cols);
  panels->keep_as(path);
  TallMatrix matrix;
  matrix.data_ = std::make_shared<Data>(Data{shape, {}, std::move(panels)});
  return matrix;
}

const Shape& TallMatrix::shape() const { return data_->shape; }
const Tensor& TallMatrix::values() const { return data_->values; }

std::filesystem::path TallMatrix::path() const {
  return data_->panels != nullptr ? data_->panels->path() : std::filesystem::path();
}

std::int64_t TallMatrix::panel_cols() const {
  return data_->panels != nullptr ? data_->panels->panel_cols() : 0;
}

Tensor TallMatrix::rows(std::int64_t begin, std::int64_t end) const {
  if (values().defined()) return values().narrow(0, begin, end - begin);
  Tensor block = Tensor::empty({shape().with(0, end - begin)});
  read(begin, 0, block);
  return block;
}

void TallMatrix::read(std::int64_t row, std::int64_t col, Tensor part) const {
  if (!values().defined()) return data_->panels->read(row, col, part);
  part.copy_from(values().narrow(0, row, part.rows()).narrow(1, col, part.cols()));
}

void TallMatrix::write(std::int64_t row, std::int64_t col, const Tensor& part) const {
  if (!values().defined()) return data_->panels->write(row, col, part);
  values().narrow(0, row, part.rows()).narrow(1, col, part.cols()).copy_from(part);
}

void TallMatrix::keep_as(const std::filesystem::path& path) const {
  data_->panels->file().sync();
  data_->panels->keep_as(path);
}

TallMatrix TallMatrix::alias() const {
  TallMatrix matrix;
  matrix.data_ = std::make_shared<Data>(*data_);
  return matrix;
}

bool TallMatrix::may_overwrite() const {
  return data_.use_count() == 1 &&
         (values().defined() ? values().is_sole_owner() : !data_->panels->is_kept());
}

}  // namespace nearhop
