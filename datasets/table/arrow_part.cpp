#include <nearhop/datasets/table/arrow_column.h>
#include <nearhop/datasets/table/arrow_stream.h>
#include <nearhop/datasets/table/part.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>

#include <numeric>

namespace nearhop::table {
namespace {

constexpr std::int64_t kPieceCells = 1 << 14;

struct ArrowTable {
  std::string name;
  std::shared_ptr<const ArrowSchema> type{};
  Cells header{};
  Columns columns{};
  const Schema* schema = nullptr;
};

struct Slice {
  std::shared_ptr<const ArrowTable> table;
  std::shared_ptr<const ArrowArray> batch;
  std::int64_t begin;
  std::int64_t size;
  // The table's rows before it.
  std::int64_t before;

  ArrowColumn column(std::int64_t position) const {
    return {*table->type->children[position], *batch->children[position], batch->offset + begin};
  }

  void operator()(const PaddedText& /*text*/, Rows& rows, Tally& tally) const;
};

std::string float_problem(const ArrowColumn& column, std::string_view id) {
  if (!column.holds_floats() || id.find_first_not_of("-0123456789") == std::string_view::npos)
    return "";
  return fmt::format("the id {} is a float, and not exactly a whole number; store ids as text", id);
}

void Slice::operator()(const PaddedText& /*text*/, Rows& rows, Tally& tally) const {
  const Schema& schema = *table->schema;
  const Columns& columns = table->columns;
  const ArrowColumn first = column(columns.first);
  const ArrowColumn second = column(columns.second.value_or(columns.first));
  std::vector<ArrowColumn> numbers;
  numbers.reserve(columns.numbers.size());
  for (const std::int64_t position : columns.numbers) numbers.push_back(column(position));

  // Ids are copied, since nothing may be read beyond Arrow's buffers.
  first.copy_texts(size, rows.copies[0], rows.first);
  second.copy_texts(size, rows.copies[1], rows.second);
  const bool are_plain = !first.holds_floats() && !second.holds_floats() &&
                         is_ascii_without_nul(rows.copies[0].view()) &&
                         is_ascii_without_nul(rows.copies[1].view());
  const auto id_problem = [&](std::int64_t row) {
    std::string problem = text_problem(schema.kind(), rows.first[row], rows.second[row]);
    if (problem.empty()) problem = float_problem(first, rows.first[row]);
    if (problem.empty() && schema.kind() == Kind::kEdges)
      problem = float_problem(second, rows.second[row]);
    return problem;
  };
  const auto add_numbers = [&](std::int64_t row) -> std::string {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const double value = numbers[i].number(row);
      if (ArrowColumn::Digits digits; !is_fit_number(schema, value)) {
        return number_problem(schema, table->header, columns.numbers[i],
                              numbers[i].text(row, digits));
      }
      rows.numbers.push_back(static_cast<float>(value));
    }
    return "";
  };
  const auto is_fit = [](std::string_view id) { return id.size() - 1 < kMaxIdBytes; };
  const bool are_fit = are_plain && std::ranges::all_of(rows.first, is_fit) &&
                       std::ranges::all_of(rows.second, is_fit);
  rows.origins.resize(size);
  std::iota(rows.origins.begin(), rows.origins.end(), 0);
  std::int64_t kept = are_fit && numbers.empty() ? size : 0;
  for (std::int64_t row = kept; row < size; ++row) {
    std::string problem = are_fit ? std::string() : id_problem(row);
    if (problem.empty()) problem = add_numbers(row);
    if (problem.empty()) {
      rows.first[kept] = rows.first[row];
      rows.second[kept] = rows.second[row];
      rows.origins[kept++] = static_cast<std::int32_t>(row);
      continue;
    }
    rows.numbers.resize(kept * numbers.size());
    if (!tally.reject(schema.options(), table->name, "row", before + row + 1, problem,
                      fmt::format("{},{}", rows.first[row], rows.second[row]))) {
      break;
    }
  }
  rows.first.resize(kept);
  rows.second.resize(kept);
  rows.place = [this, &rows](std::int64_t row) {
    return fmt::format("{}: row {}", table->name, before + rows.origins[row] + 1);
  };
}

class ArrowPart : public Part {
 public:
  ArrowPart(ArrowStream stream, std::optional<InputFile> file, Schema& schema)
      : stream_(std::move(stream)), file_(std::move(file)) {
    const std::string& name = table_->name = stream_.name();
    table_->schema = &schema;
    table_->type = stream_.type();
    const ArrowSchema& type = *table_->type;
    for (const ArrowSchema* const child : std::span(type.children, type.n_children))
      table_->header.emplace_back(child->name != nullptr ? child->name : "");
    const Columns& columns = table_->columns = schema.choose(name, table_->header, type.n_children);
    std::vector<std::int64_t> used = columns.numbers;
    used.insert(used.end(), {columns.first, columns.second.value_or(columns.first)});
    for (const std::int64_t column : used) {
      require<FileError>(ArrowColumn::can_read(*type.children[column]), name,
                         "expected strings or numbers in column {}, found Arrow's type {}",
                         column_name(table_->header, column),
                         excerpt(type.children[column]->format));
    }
    piece_rows_ = ceil_div(kPieceCells, std::ssize(used));
  }

  bool next(Piece& piece) override {
    if (batch_ == nullptr || taken_ == batch_->length) {
      batch_ = stream_.next();
      taken_ = 0;
      if (batch_ == nullptr) return false;
    }
    const std::int64_t size = std::min(piece_rows_, batch_->length - taken_);
    piece.parse = Slice{table_, batch_, taken_, size, rows_};
    taken_ += size;
    rows_ += size;
    return true;
  }

  std::optional<InputFile> describe() const override { return file_; }

 private:
  ArrowStream stream_;
  std::optional<InputFile> file_;
  std::shared_ptr<ArrowTable> table_ = std::make_shared<ArrowTable>();
  std::shared_ptr<const ArrowArray> batch_;
  std::int64_t piece_rows_ = 0;
  std::int64_t taken_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Part> open_arrow(ArrowArrayStream* stream, Schema& schema) {
  require(stream != nullptr, "the table", "its stream is null");
  return std::make_unique<ArrowPart>(ArrowStream(*stream, "the table"), std::nullopt, schema);
}

std::unique_ptr<Part> open_parquet(const std::filesystem::path& path, Schema& schema) {
  ArrowStream stream = ArrowStream::of_parquet(path);
  return std::make_unique<ArrowPart>(std::move(stream), describe_file(path), schema);
}

}  // namespace nearhop::table
