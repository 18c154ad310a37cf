// CSV, and word2vec's text. Numbers have the fewest digits that read back as the same float.
#include <nearhop/datasets/byte_stream.h>
#include <nearhop/datasets/decimal.h>
#include <nearhop/datasets/embedding/formats.h>
#include <nearhop/datasets/line_reader.h>
#include <nearhop/datasets/text.h>
#include <nearhop/datasets/tokenizer.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/file.h>
#include <nearhop/engine/parallel.h>

#include <charconv>

namespace nearhop::embedding {
namespace {

namespace fs = std::filesystem;

void append_numbers(std::string& text, std::span<const float> numbers, char separator) {
  constexpr std::size_t kLongestFloat = 16;
  const std::size_t start = text.size();
  text.resize(start + numbers.size() * (kLongestFloat + 1));
  char* end = text.data() + start;
  for (const float number : numbers) {
    *end++ = separator;
    end = std::to_chars(end, end + kLongestFloat, number).ptr;
  }
  text.resize(end - text.data());
}

void write_lines(const EmbeddingSource& source, const fs::path& path, const std::string& header,
                 char separator, std::string (*label)(const Ids&, std::int64_t)) {
  constexpr std::int64_t kTaskRows = 16;
  write_atomically(path, [&](const fs::path& temporary) {
    const File file = File::create_lasting(temporary, path.string());
    FileWriter writer(file);
    writer.write(header.data(), std::ssize(header));
    for (std::int64_t begin = 0; begin < source.rows; begin += part_rows(source.dim)) {
      const std::int64_t end = std::min(source.rows, begin + part_rows(source.dim));
      const Ids ids = source.ids(begin, end);
      const Tensor vectors = source.vectors(begin, end);
      const MatrixRef matrix = vectors.matrix();
      std::vector<std::string> texts(ceil_div(end - begin, kTaskRows));
      parallel_for(end - begin, kTaskRows, [&](std::int64_t first, std::int64_t last) {
        std::string& text = texts[first / kTaskRows];
        for (std::int64_t row = first; row < last; ++row) {
          text += label(ids, row);
          append_numbers(text, std::span(matrix.row<float>(row), source.dim), separator);
          text += '\n';
        }
      });
      for (const std::string& text : texts) writer.write(text.data(), std::ssize(text));
    }
    writer.flush();
  });
}

// Gathers rows into parts.
class Collector {
 public:
  Collector(std::int64_t dim, const Consume& consume) : dim_(dim), consume_(&consume) {}

  // Returns what is wrong with the row, if anything. The numbers lie in a PaddedText.
  std::string add(std::string_view id, std::optional<Side> side,
                  std::span<const std::string_view> numbers) {
    if (std::ssize(numbers) != dim_) {
      return fmt::format("expected {} numbers, found {}", dim_, numbers.size());
    }
    for (const std::string_view text : numbers) {
      if (read_decimal(text.begin(), text.end(), values_.emplace_back()) != text.end()) {
        return fmt::format("expected a number that fits in float32, found {}", excerpt(text));
      }
    }
    part_.ids.emplace_back(id);
    if (side) part_.sides.push_back(*side);
    if (std::ssize(part_.ids) == part_rows(dim_)) flush();
    return "";
  }

  void flush() {
    if (part_.ids.empty()) return;
    part_.vectors = Tensor::of(values_, {std::ssize(part_.ids), dim_});
    values_.clear();
    (*consume_)(std::exchange(part_, {}));
  }

 private:
  std::int64_t dim_;
  const Consume* consume_;
  IdVectors part_;
  std::vector<float> values_;
};

// Hands each row that is not blank to `visit`, which returns what is wrong with it, if anything.
template <class Visit>
void for_each_csv_row(const fs::path& path, const Visit& visit) {
  const ReadSome read_some = text_of(std::make_shared<StoredFile>(path));
  PaddedText text;
  Tokenizer tokenizer;
  std::string rest;
  std::int64_t lines_before = 0;
  for (bool at_end = false; !at_end;) {
    const std::int64_t kept = std::ssize(rest);
    if (kept > kMaxRowBytes) {
      fail<FileError>(line_place(path.string(), lines_before + 1), "a row is longer than {} bytes",
                      kMaxRowBytes);
    }
    text.assign(rest);
    const std::int64_t wanted = std::max<std::int64_t>(1 << 16, kept);
    text.resize(kept + wanted);
    const std::int64_t count = read_fully(read_some, text.data() + kept, wanted);
    text.resize(kept + count);
    at_end = count < wanted;
    const std::int64_t whole = at_end ? text.size() : whole_rows(text, ',');
    rest = text.view().substr(whole);
    text.resize(whole);
    for (tokenizer.start(text, ','); !tokenizer.at_end();) {
      const std::int64_t start = tokenizer.position();
      const auto fields = tokenizer.next_row();
      if (fields.size() == 1 && fields[0].empty()) continue;
      const std::string problem = visit(fields);
      if (problem.empty()) continue;
      fail<FileError>(path.string(), "line {}: {}",
                      lines_before + count_lines(text.view().substr(0, start)) + 1, problem);
    }
    lines_before += count_lines(text.view());
  }
}

}  // namespace

// Ids that already look escaped are escaped again, so that reading can always undo it. A negative
// integer is a number to a spreadsheet, and no formula.
bool is_escaped_in_csv(std::string_view id) {
  const std::string_view bare = id.substr(std::min(id.find_first_not_of('\''), id.size()));
  const bool is_integer = bare.size() > 1 && bare.front() == '-' &&
                          bare.find_first_not_of("0123456789", 1) == std::string_view::npos;
  return is_formula(bare) && !is_integer;
}

void write_csv(const EmbeddingSource& source, const fs::path& path) {
  std::string header = source.bipartite ? "id,side" : "id";
  for (std::int64_t col = 0; col < source.dim; ++col) header += fmt::format(",v{}", col);
  write_lines(source, path, header + '\n', ',', [](const Ids& ids, std::int64_t row) {
    std::string cells =
        quoted_cell(std::string(is_escaped_in_csv(ids[row]) ? 1 : 0, '\'').append(ids[row]));
    return ids.is_bipartite() ? cells.append(",").append(side_name(ids, row)) : cells;
  });
}

void read_csv(const fs::path& path, const Consume& consume) {
  std::optional<Collector> rows;
  std::size_t num_labels = 1;
  for_each_csv_row(path, [&](std::span<const std::string_view> fields) -> std::string {
    if (!rows) {
      if (fields.size() > 1 && fields[1] == "side") num_labels = 2;
      if (fields.size() == num_labels || (fields.size() > 1 && parse_number(fields[1]) &&
                                          lower_case(fields[0]) != "id" && !fields[0].empty())) {
        return "expected a header that names the id and each column of the vectors";
      }
      rows.emplace(fields.size() - num_labels, consume);
      return "";
    }
    if (fields.size() <= num_labels) return "expected an id and its numbers";
    std::string_view id = fields[0];
    if (id.starts_with('\'') && is_escaped_in_csv(id)) id.remove_prefix(1);
    std::optional<Side> side;
    if (num_labels == 2) side = parse_side(path.string(), fields[1]);
    return rows->add(id, side, fields.subspan(num_labels));
  });
  if (rows) rows->flush();
}

void check_word2vec_ids(const EmbeddingSource& source, const fs::path& path) {
  for_each_id(source, [&](std::string_view id) {
    if (std::ranges::none_of(id, [](unsigned char byte) { return byte <= ' '; })) return;
    fail<FileError>(path.string(),
                    "word2vec's format cannot hold the space or control character in the id {}; "
                    "write .npz, .parquet or .csv",
                    excerpt(id));
  });
}

void write_word2vec(const EmbeddingSource& source, const fs::path& path) {
  check_word2vec_ids(source, path);
  write_lines(source, path, fmt::format("{} {}\n", source.rows, source.dim), ' ',
              [](const Ids& ids, std::int64_t row) {
                return ids.is_bipartite() ? fmt::format("{}:{}", side_name(ids, row), ids[row])
                                          : std::string(ids[row]);
              });
}

void read_word2vec(const fs::path& path, const Consume& consume) {
  LineReader lines(path, kMaxRowBytes);
  if (!lines.next()) return;
  const auto fields = lines.split("");
  std::array<std::int64_t, 2> sizes{};
  for (std::size_t i = 0; i < 2 && fields.size() == 2; ++i) {
    std::from_chars(fields[i].data(), fields[i].data() + fields[i].size(), sizes.at(i));
  }
  if (sizes[1] <= 0) {
    lines.fail("expected the number of vectors and their width, found {}", excerpt(lines.line()));
  }
  Collector rows(sizes[1], consume);
  std::int64_t count = 0;
  for (; lines.next(); ++count) {
    // Quotes are part of an id here.
    const std::string_view line = trimmed(lines.line());
    const std::string_view id = line.substr(0, std::min(line.find(' '), line.find('\t')));
    const std::string problem = rows.add(id, {}, lines.split("").subspan(1));
    if (!problem.empty()) lines.fail("{}", problem);
  }
  require<FileError>(count == sizes[0], path.string(), "it declares {} vectors, and has {}",
                     sizes[0], count);
  rows.flush();
}

}  // namespace nearhop::embedding
