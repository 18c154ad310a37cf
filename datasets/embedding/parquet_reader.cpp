#include <nearhop/datasets/embedding/formats.h>
#include <nearhop/datasets/table/arrow_column.h>
#include <nearhop/datasets/table/arrow_stream.h>
#include <nearhop/engine/check.h>

namespace nearhop::embedding {
namespace {

using table::ArrowColumn;

// A column of lists, of a fixed size or not.
class Lists {
 public:
  static bool can_read(const ArrowSchema& type) {
    const std::string_view format = type.format;
    return (format == "+l" || format == "+L" || format.starts_with("+w:")) &&
           ArrowColumn::can_read(*type.children[0]);
  }

  Lists(const ArrowSchema& type, const ArrowArray& array, std::int64_t offset)
      : kind_(type.format[1]),
        size_(kind_ == 'w' ? std::stoll(type.format + 3) : 0),
        array_(&array),
        offset_(offset + array.offset),
        items_(*type.children[0], *array.children[0], 0) {}

  // Where a row begins among the items, and so where the one before it ends.
  std::int64_t start(std::int64_t row) const {
    const std::int64_t at = offset_ + row;
    if (kind_ == 'w') return at * size_;
    return kind_ == 'l' ? static_cast<const std::int32_t*>(array_->buffers[1])[at]
                        : static_cast<const std::int64_t*>(array_->buffers[1])[at];
  }
  const ArrowColumn& items() const { return items_; }

 private:
  char kind_;
  std::int64_t size_;
  const ArrowArray* array_;
  std::int64_t offset_;
  ArrowColumn items_;
};

std::optional<std::int64_t> find_column(const ArrowSchema& type, std::string_view name,
                                        bool (*can_read)(const ArrowSchema&)) {
  for (std::int64_t i = 0; i < type.n_children; ++i) {
    const ArrowSchema& column = *type.children[i];
    if (column.name != nullptr && column.name == name && can_read(column)) return i;
  }
  return {};
}

}  // namespace

void read_parquet(const std::filesystem::path& path, const Consume& consume, const Room& room) {
  const std::string where = path.string();
  auto stream = table::ArrowStream::of_parquet(path);
  const ArrowSchema& type = *stream.type();
  const auto id_column = find_column(type, "id", ArrowColumn::can_read);
  const auto side_column = find_column(type, "side", ArrowColumn::can_read);
  const auto vector_column = find_column(type, "vector", Lists::can_read);
  if (!id_column || !vector_column) {
    fail<FileError>(where, "expected a column 'id', and a column 'vector' of lists of numbers");
  }
  std::int64_t dim = 0;
  ArrowColumn::Digits digits{};
  while (const auto batch = stream.next()) {
    const auto column_at = [&](std::int64_t column) {
      return ArrowColumn(*type.children[column], *batch->children[column], batch->offset);
    };
    const ArrowColumn ids = column_at(*id_column);
    const ArrowColumn sides = column_at(side_column.value_or(*id_column));
    const Lists lists(*type.children[*vector_column], *batch->children[*vector_column],
                      batch->offset);
    if (dim == 0) dim = std::max<std::int64_t>(lists.start(1) - lists.start(0), 1);
    const std::int64_t step = room.is_unbounded ? batch->length : part_rows(dim);
    for (std::int64_t begin = 0; begin < batch->length; begin += step) {
      const std::int64_t end = std::min(batch->length, begin + step);
      IdVectors part;
      part.ids.reserve(end - begin);
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t length = lists.start(row + 1) - lists.start(row);
        require<FileError>(length == dim, where, "expected vectors of {} numbers, found one of {}",
                           dim, length);
        part.ids.emplace_back(ids.text(row, digits));
        if (side_column) part.sides.push_back(parse_side(where, sides.text(row, digits)));
      }
      part.vectors = Tensor::empty({{end - begin, dim}});
      lists.items().copy_numbers(
          lists.start(begin), std::span(part.vectors.mutable_data<float>(), part.vectors.numel()));
      consume(std::move(part));
    }
  }
}

}  // namespace nearhop::embedding
