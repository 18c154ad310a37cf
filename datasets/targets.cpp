#include <nearhop/datasets/targets.h>
#include <nearhop/engine/check.h>

#include <array>
#include <cmath>
#include <limits>
#include <unordered_set>

namespace nearhop {
namespace {

constexpr std::array<std::string_view, 3> kTargetNames{"classes", "multilabel", "regression"};
constexpr std::string_view kHowToSay = "say which with the target option";

// A contiguous float64 copy of the array.
class Table {
 public:
  explicit Table(const Tensor& values)
      : values_(values.to(Device{})
                    .to(DType::kFloat64)
                    .contiguous()
                    .view({values.rows(), values.cols()})),
        rows_(values.rows()),
        cols_(values.cols()),
        entries_(values_.data<double>(), size(rows_)) {}

  const Tensor& values() const { return values_; }
  std::int64_t rows() const { return rows_; }
  std::int64_t cols() const { return cols_; }
  std::span<const double> entries() const { return entries_; }
  std::span<const double> row(std::int64_t i) const { return entries().subspan(size(i), size(1)); }

  /// The first entry that is neither NaN nor `allowed`.
  template <class Allowed>
  const double* find_other(const Allowed& allowed) const {
    const std::span all = entries();
    const auto found =
        std::ranges::find_if(all, [&](double v) { return !std::isnan(v) && !allowed(v); });
    return found != all.end() ? &*found : nullptr;
  }
  std::int64_t row_of(const double* entry) const { return (entry - entries().data()) / cols(); }

 private:
  std::size_t size(std::int64_t num_rows) const { return num_rows * cols(); }

  Tensor values_;
  std::int64_t rows_;
  std::int64_t cols_;
  std::span<const double> entries_;
};

bool is_whole(double value) { return value == std::trunc(value); }
bool is_flag(double value) { return value == 0 || value == 1; }
bool is_known(double value) { return !std::isnan(value); }

bool is_one_hot(const Table& table) {
  for (std::int64_t i = 0; i < table.rows(); ++i) {
    if (std::ranges::count(table.row(i), 1.0) > 1) return false;
  }
  return true;
}

// Years, prices and counts are whole too, but leave most numbers below their largest unused.
void require_dense_classes(std::string_view name, const Table& table) {
  std::unordered_set<double> used;
  double largest = 0;
  for (const double value : table.entries()) {
    if (!is_known(value)) continue;
    used.insert(value);
    largest = std::max(largest, value);
  }
  require(largest < 2 * static_cast<double>(used.size()) + 8, name,
          "it holds {} different whole numbers up to {}, as floats, which could be classes or "
          "regression; {}",
          used.size(), largest, kHowToSay);
}

TargetKind guess_kind(std::string_view name, const Table& table, DType stored) {
  if (is_floating(stored) && table.find_other(is_whole) != nullptr) return TargetKind::kRegression;
  if (table.cols() == 1) {
    if (is_floating(stored)) require_dense_classes(name, table);
    return TargetKind::kClasses;
  }
  if (const double* const other = table.find_other(is_flag)) {
    fail(name,
         "it holds whole numbers, with {} in row {}. Multi-label targets must be 0, 1 or NaN; if "
         "these are for regression, say so with the target option",
         *other, table.row_of(other));
  }
  require(!is_one_hot(table), name,
          "no row holds more than one 1, so it could be one-hot classes or multilabel; {}",
          kHowToSay);
  return TargetKind::kMultiLabel;
}

double class_of(std::string_view name, const Table& table, std::int64_t i) {
  const std::span row = table.row(i);
  if (table.cols() == 1) return is_known(row[0]) ? row[0] : -1;
  const auto ones = std::ranges::count(row, 1.0);
  require(ones <= 1, name, "row {} holds {} ones; expected one class", i, ones);
  return ones == 0 ? -1 : static_cast<double>(std::ranges::find(row, 1.0) - row.begin());
}

Targets as_classes(std::string_view name, const Table& table) {
  Targets targets{.y = Tensor::empty({{table.rows()}, DType::kInt64}),
                  .num_classes = table.cols() > 1 ? table.cols() : 0};
  auto* const out = targets.y.mutable_data<std::int64_t>();
  // A subgraph may hold fewer nodes than its parent has classes, but ids are not class numbers.
  const std::int64_t limit = std::max<std::int64_t>(table.rows(), 1 << 16);
  for (std::int64_t i = 0; i < table.rows(); ++i) {
    const double label = class_of(name, table, i);
    require(is_whole(label) && label >= -1 && label < static_cast<double>(limit), name,
            "row {} has label {}; expected a class from 0 and below {}, or -1 for none. If these "
            "are for regression, say so with the target option",
            i, label, limit);
    out[i] = static_cast<std::int64_t>(label);
    targets.num_classes = std::max(targets.num_classes, out[i] + 1);
  }
  return targets;
}

}  // namespace

std::string to_string(TargetKind kind) {
  return std::string(kTargetNames.at(static_cast<int>(kind)));
}

TargetKind parse_target_kind(std::string_view name) {
  return parse_enum<TargetKind>("target", kTargetNames, name);
}

Targets make_targets(std::string_view name, const Tensor& values, std::optional<TargetKind> kind) {
  require((values.rank() == 1 || values.rank() == 2) && values.cols() > 0, name,
          "expected a vector or a matrix of targets, found shape {}", values.shape());
  const Table table(values);
  const auto fits = [](double v) { return std::abs(v) <= std::numeric_limits<float>::max(); };
  if (const double* const other = table.find_other(fits)) {
    fail(name, "row {} holds {}; expected finite float32 values, or NaN for none",
         table.row_of(other), *other);
  }
  const TargetKind chosen = kind ? *kind : guess_kind(name, table, values.dtype());
  if (chosen == TargetKind::kMultiLabel || (chosen == TargetKind::kClasses && table.cols() > 1)) {
    if (const double* const other = table.find_other(is_flag)) {
      fail(name, "row {} holds {}; expected 0, 1, or NaN for none", table.row_of(other), *other);
    }
  }
  if (chosen == TargetKind::kClasses) return as_classes(name, table);
  return {chosen, table.values().to(DType::kFloat32)};
}

Tensor labelled_rows(const Tensor& y) {
  const Table table(y);
  const bool is_float = is_floating(y.dtype());
  const auto is_target = [=](double value) { return is_float ? is_known(value) : value >= 0; };
  Tensor mask = Tensor::empty({{table.rows()}, DType::kBool});
  auto* const labelled = mask.mutable_data<bool>();
  for (std::int64_t i = 0; i < table.rows(); ++i) {
    labelled[i] = std::ranges::any_of(table.row(i), is_target);
  }
  return mask;
}

}  // namespace nearhop
