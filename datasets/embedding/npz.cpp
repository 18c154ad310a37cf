// `ids` and `sides` are NumPy's strings of fixed width, in UTF-32, since those need no pickle.
#include <nearhop/datasets/embedding/formats.h>
#include <nearhop/datasets/npy.h>
#include <nearhop/datasets/npz_text.h>
#include <nearhop/datasets/text.h>
#include <nearhop/datasets/zip_archive.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/engine/interrupt.h>

namespace nearhop::embedding {
namespace {

template <class Text>
ZipEntry strings_entry(std::string name, const EmbeddingSource& source, std::int64_t width,
                       Text text_of) {
  const auto next = [&source, width, text_of, begin = std::int64_t{0},
                     padded = std::u32string()]() mutable {
    const std::int64_t end = std::min(source.rows, begin + part_rows(width));
    const Ids ids = source.ids(std::exchange(begin, end), end);
    padded.assign(ids.size() * width, 0);
    for (std::int64_t i = 0; i < ids.size(); ++i) decode_utf8(text_of(ids, i), &padded[i * width]);
    return std::string_view(reinterpret_cast<const char*>(padded.data()), 4 * padded.size());
  };
  return {std::move(name), npy_header(fmt::format("U{}", width), {source.rows}),
          4 * source.rows * width, next};
}

ZipEntry vectors_entry(const EmbeddingSource& source) {
  const auto next = [&source, begin = std::int64_t{0}, part = Tensor()]() mutable {
    check_interrupt();
    const std::int64_t end = std::min(source.rows, begin + part_rows(source.dim));
    part = source.vectors(std::exchange(begin, end), end).contiguous();
    return std::string_view(reinterpret_cast<const char*>(part.data<float>()), 4 * part.numel());
  };
  return {"vectors.npy", npy_header({{source.rows, source.dim}, DType::kFloat32}),
          4 * source.rows * source.dim, next};
}

class Member {
 public:
  Member(const ZipArchive& archive, std::int64_t index, const std::string& where)
      : where_(where),
        bytes_(archive, index, where),
        rows_(where, bytes_.size(),
              [this](void* buffer, std::int64_t count) { read(buffer, count); }) {}
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() = default;

  const std::string& where() const { return where_; }
  const NpyRows& rows() const { return rows_; }
  void require_end() const { bytes_.require_end(); }

  // For a matrix in Fortran order. An archive is read from start to end, and a block of rows takes
  // a piece of each column.
  void copy_columns_to(const std::filesystem::path& folder) {
    const File& file = columns_.emplace(File::scratch(folder));
    const Buffer<std::byte> buffer(kFileBufferBytes);
    const std::int64_t total = bytes_.size() - bytes_read_;
    for (std::int64_t done = 0; done < total; done += buffer.size()) {
      const std::int64_t count = std::min(buffer.size(), total - done);
      bytes_.read(buffer.data(), count);
      file.write(done, buffer.data(), count);
    }
    column_bytes_ = total / rows_.shape().cols();
  }

  // Whole numbers are ids too.
  std::vector<std::string> next_strings(std::int64_t count) const {
    if (rows_.text_bytes() > 0) return rows_.next_strings(count);
    const Tensor numbers = rows_.next_numbers(count);
    require(!is_floating(numbers.dtype()), where_, "expected strings or integers, found {}",
            numbers.dtype());
    std::vector<std::string> strings;
    for (const std::int64_t number : numbers.to_vector<std::int64_t>()) {
      strings.push_back(std::to_string(number));
    }
    return strings;
  }

 private:
  void read(void* buffer, std::int64_t count) {
    if (!columns_) {
      bytes_.read(buffer, count);
      bytes_read_ += count;
      return;
    }
    const std::int64_t piece = count / rows_.shape().cols();
    for (std::int64_t col = 0; col < rows_.shape().cols(); ++col) {
      columns_->read(col * column_bytes_ + column_offset_,
                     static_cast<std::byte*>(buffer) + col * piece, piece);
    }
    column_offset_ += piece;
  }

  std::string where_;
  ZipMember bytes_;
  std::int64_t bytes_read_ = 0;
  std::optional<File> columns_;
  std::int64_t column_bytes_ = 0;
  std::int64_t column_offset_ = 0;
  NpyRows rows_;
};

void read_members(const std::string& path, const Consume& consume, const Room& room) {
  const ZipArchive archive = open_zip(path, "an .npz file");
  const std::vector<std::string> names = member_names(archive);
  const auto open = [&](const std::string& name, bool is_needed) -> std::unique_ptr<Member> {
    const auto found = std::ranges::find(names, name + ".npy");
    require(found != names.end() || !is_needed, path, "it has no array named {}", name);
    if (found == names.end()) return nullptr;
    return std::make_unique<Member>(archive, found - names.begin(), path + ": " + name);
  };
  const auto ids = open("ids", true);
  const auto vectors = open("vectors", true);
  const auto sides = open("sides", false);
  const Shape& shape = vectors->rows().shape();
  require(shape.rank() == 2 && shape.cols() > 0, vectors->where(),
          "expected a matrix, found shape {}", shape);
  for (const Member* const member : {ids.get(), sides.get()}) {
    if (member == nullptr) continue;
    require(member->rows().shape() == Shape{shape.rows()}, member->where(),
            "expected one for each of {} vectors, found shape {}", shape.rows(),
            member->rows().shape());
  }
  std::int64_t step = part_rows(std::max(shape.cols(), ids->rows().text_bytes() / 4));
  const bool is_column_major = vectors->rows().is_column_major();
  if (room.is_unbounded || (is_column_major && room.scratch.empty())) step = shape.rows();
  if (is_column_major && step < shape.rows()) vectors->copy_columns_to(room.scratch);
  for (std::int64_t begin = 0; begin < shape.rows(); begin += step) {
    const std::int64_t count = std::min(step, shape.rows() - begin);
    IdVectors part{.ids = ids->next_strings(count),
                   .vectors = vectors->rows().next_numbers(count).to(DType::kFloat32)};
    if (sides != nullptr) {
      for (const std::string& side : sides->next_strings(count)) {
        part.sides.push_back(parse_side(sides->where(), side));
      }
    }
    if (begin + count == shape.rows()) {
      for (const Member* const member : {ids.get(), vectors.get(), sides.get()}) {
        if (member != nullptr) member->require_end();
      }
    }
    consume(std::move(part));
  }
}

}  // namespace

std::int64_t npz_id_width(const EmbeddingSource& source, const std::filesystem::path& path) {
  TextWidth width;
  for_each_id(source, [&](std::string_view id) { width.add(id); });
  return width.checked(path);
}

void write_npz(const EmbeddingSource& source, const std::filesystem::path& path) {
  std::vector<ZipEntry> entries{
      strings_entry("ids.npy", source, npz_id_width(source, path),
                    [](const Ids& ids, std::int64_t i) { return ids[i]; }),
      vectors_entry(source)};
  if (source.bipartite) {
    entries.push_back(
        strings_entry("sides.npy", source, std::ssize(kSideNames[0]),
                      [](const Ids& ids, std::int64_t i) { return side_name(ids, i); }));
  }
  write_zip(path, entries);
}

void read_npz(const std::filesystem::path& path, const Consume& consume, const Room& room) {
  try {
    read_members(path.string(), consume, room);
  } catch (const InvalidArgument& error) {
    throw FileError(error.what());
  }
}

}  // namespace nearhop::embedding
