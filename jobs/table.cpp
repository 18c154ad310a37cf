#include <nearhop/datasets/npz_text.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/jobs/table.h>

#include <fstream>

namespace nearhop {
namespace {

std::vector<std::string> headings_of(const Table& table) {
  std::vector<std::string> cells;
  for (const Field& field : table) {
    for (std::int64_t column = 0; column < field.values.cols(); ++column) {
      const std::string ending =
          field.headings.empty() ? std::to_string(column) : field.headings.at(column);
      cells.push_back(text_cell(field.values.rank() == 1 ? field.name : field.name + '_' + ending));
    }
  }
  return cells;
}

template <class T>
void append_numbers(std::string& line, const Tensor& values, std::int64_t row) {
  const std::span numbers(values.matrix().row<T>(row), values.cols());
  fmt::format_to(std::back_inserter(line), "{}", fmt::join(numbers, ","));
}

void append_cells(std::string& line, const Field& field, std::int64_t row) {
  const Tensor& values = field.values;
  if (!field.texts.empty()) {
    line += text_cell(field.texts.at(row));
  } else if (!field.labels.empty()) {
    line += text_cell(field.labels.at(*values.matrix().row<std::int64_t>(row)));
  } else if (values.dtype() == DType::kInt64) {
    append_numbers<std::int64_t>(line, values, row);
  } else if (values.dtype() == DType::kFloat32) {
    append_numbers<float>(line, values, row);
  } else {
    append_numbers<double>(line, values, row);
  }
}

void write_csv(Table table, const std::filesystem::path& path) {
  for (Field& field : table) {
    const DType dtype = field.values.dtype();
    const bool is_real = dtype == DType::kFloat32 || dtype == DType::kFloat64;
    field.values =
        field.values.to(Device{}).to(is_real && field.labels.empty() ? dtype : DType::kInt64);
  }
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    std::ofstream file(temporary, std::ios::binary);
    file << fmt::format("{}\n", fmt::join(headings_of(table), ","));
    std::string line;
    for (std::int64_t row = 0; row < table.front().values.rows() && file.good(); ++row) {
      line.clear();
      for (const Field& field : table) {
        append_cells(line, field, row);
        line += &field == &table.back() ? '\n' : ',';
      }
      file << line;
    }
    file.close();
    require<Error>(!file.fail(), path.string(), "cannot write: {}",
                   std::generic_category().message(errno));
  });
}

}  // namespace

void require_table_path(const std::filesystem::path& path) {
  require<FileError>(path.extension() == ".npz" || path.extension() == ".csv", path.string(),
                     "expected a name that ends in .npz or .csv");
  require_writable(path);
}

void write_table(const Table& table, const std::filesystem::path& path) {
  require_table_path(path);
  require(!table.empty(), "write_table", "the table has no fields");
  NpzArrays arrays;
  for (const Field& field : table) {
    require(field.values.rows() == table.front().values.rows(), "write_table",
            "{} must have {} rows, found {}", field.name, table.front().values.rows(),
            field.values.rows());
    require(field.texts.empty() || std::ssize(field.texts) == field.values.rows(), "write_table",
            "{} must have a text for each of its {} rows, found {}", field.name,
            field.values.rows(), field.texts.size());
    arrays.emplace_back(field.name, field.values);
  }
  if (path.extension() == ".csv") return write_csv(table, path);
  std::vector<ZipEntry> entries = npz_entries(arrays);
  for (const Field& field : table) {
    if (field.labels.empty() && field.texts.empty()) continue;
    std::vector<std::string_view> texts(field.texts.begin(), field.texts.end());
    if (texts.empty()) {
      for (const std::int64_t value : field.values.to_vector<std::int64_t>())
        texts.emplace_back(field.labels.at(value));
    }
    entries.push_back(text_entry(path, field.name + "_text", std::move(texts)));
  }
  write_zip(path, entries);
}

}  // namespace nearhop
