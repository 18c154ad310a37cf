#include <nearhop/datasets/byte_stream.h>
#include <nearhop/datasets/decimal.h>
#include <nearhop/datasets/table/layout.h>
#include <nearhop/datasets/table/part.h>
#include <nearhop/datasets/table/picker.h>
#include <nearhop/datasets/table/sample.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>

namespace nearhop::table {
namespace {

using Fields = std::span<const std::string_view>;

// With the views into it, a piece stays in the L2 cache.
constexpr std::int64_t kPieceBytes = 1 << 17;
// The longest row, and its CRLF.
constexpr std::int64_t kMostBytes = kMaxRowBytes + 2;

struct TextFile {
  std::string name;
  Layout layout;
  const Schema* schema;
};

class PieceParser {
 public:
  PieceParser(const TextFile& file, const PaddedText& text, std::int64_t first_line, Rows& rows,
              Tally& tally)
      : file_(file),
        layout_(file.layout),
        text_(text.view()),
        rows_(rows),
        tally_(tally),
        line_(first_line) {
    rows.tokenizer.start(text, layout_.delimiter);
  }

  void parse() {
    Tokenizer& tokenizer = rows_.tokenizer;
    const std::int64_t width = layout_.width;
    const std::int64_t first = layout_.columns.first;
    const std::int64_t second = layout_.columns.second.value_or(first);
    const bool has_numbers = !layout_.columns.numbers.empty();
    const bool is_ascii = tokenizer.is_ascii();
    const bool has_numbered_ids = layout_.has_numbered_ids;
    const bool has_quotes_among_tabs =
        layout_.delimiter == '\t' && text_.find('"') != std::string_view::npos;
    // Sorting or shuffling a file moves its header among the rows.
    const std::string_view first_name =
        layout_.header.empty() ? "source" : std::string_view(layout_.header[first]);
    const std::string_view second_name =
        layout_.header.empty() ? "src" : std::string_view(layout_.header[second]);
    const auto is_fit = [=](std::string_view id) {
      return id.size() - 1 < kMaxIdBytes && (is_ascii || is_text(id));
    };
    const auto equal = [](std::string_view id, std::string_view name) {
      constexpr int kCaseBit = 'a' - 'A';
      return id.size() == name.size() && (id[0] | kCaseBit) == (name[0] | kCaseBit) &&
             id.substr(1) == name.substr(1);
    };
    const auto ends_in_digit = [](std::string_view id) {
      return id.back() >= '0' && id.back() <= '9';
    };
    while (!tokenizer.at_end()) {
      begin_ = tokenizer.position();
      const Fields fields = tokenizer.next_row();
      const bool is_usual = std::ssize(fields) == width && !tokenizer.has_stray_quote() &&
                            is_fit(fields[first]) && is_fit(fields[second]) &&
                            !fields[0].starts_with('#') && !fields[0].starts_with('%') &&
                            !equal(fields[first], first_name) && !equal(fields[first], second_name);
      if ((is_usual || admits(fields)) && (!has_numbers || add_numbers(fields))) [[likely]] {
        rows_.first.push_back(fields[first]);
        rows_.second.push_back(fields[second]);
        rows_.origins.push_back(static_cast<std::int32_t>(begin_));
        if (has_numbered_ids && !(ends_in_digit(fields[first]) && ends_in_digit(fields[second])))
            [[unlikely]]
          note(tally_.odd_ids);
        if (has_quotes_among_tabs && quotes_rows(fields)) [[unlikely]]
          note(tally_.long_quotes);
      } else if (has_too_many_bad_) {
        return;
      }
    }
  }

 private:
  std::int64_t line() {
    line_ += count_lines(text_.substr(counted_, begin_ - counted_));
    counted_ = begin_;
    return line_;
  }

  std::string_view row_text() const {
    const std::string_view text = text_.substr(begin_, rows_.tokenizer.position() - begin_);
    return text.substr(0, text.find_last_not_of("\r\n") + 1);
  }

  bool reject(std::string_view reason) {
    has_too_many_bad_ =
        !tally_.reject(file_.schema->options(), file_.name, "line", line(), reason, row_text());
    return false;
  }

  bool skip(Skipped& kind) {
    kind.add([&] { return line_place(file_.name, line()); });
    return false;
  }

  void note(Skipped& kind) {
    kind.add(
        [&] { return fmt::format("{}: {}", line_place(file_.name, line()), excerpt(row_text())); });
  }

  // Two stray quotes pass for a pair, and hide the rows between them.
  static bool quotes_rows(Fields fields) {
    return std::ranges::any_of(fields, [](std::string_view field) {
      const std::size_t tab = field.rfind('\t');
      return tab != std::string_view::npos && field.find_first_of("\r\n") < tab;
    });
  }

  bool is_stray_header(Fields fields) const {
    const Schema& schema = *file_.schema;
    return layout_.header.empty() && !schema.options().header && schema.kind() == Kind::kEdges &&
           naming_by_words(Kind::kEdges, Cells(fields.begin(), fields.end())) == Naming::kSure;
  }

  // Counts a row that it does not admit, unless that is plainly no data.
  bool admits(Fields fields) {
    if (is_blank_row(fields)) return false;
    if (is_marked(fields[0]) && is_marked(row_text()) && !admits_marked(fields)) return false;
    // Files with tabs seldom know of quoting, and their ids are as they stand.
    if (rows_.tokenizer.has_stray_quote() && layout_.delimiter != '\t') {
      return reject(
          fmt::format("a quote does not close at the end of its field in {}; within a "
                      "quoted field, write it twice",
                      excerpt(row_text())));
    }
    if (!layout_.fits(fields)) {
      return reject(fmt::format("expected {} fields, found {}: {}", layout_.width, fields.size(),
                                excerpt(row_text())));
    }
    const Fields used = fields.first(layout_.width);
    if (std::ranges::equal(used, layout_.header)) return skip(tally_.headers);
    if (std::ranges::is_permutation(used, layout_.header))
      return reject("it is the header again, with the columns in another order");
    if (is_stray_header(used)) {
      return reject(
          fmt::format("{} looks like a header, below other rows; if it is data, give --no-header",
                      excerpt(row_text())));
    }
    const std::optional<std::int64_t> second = layout_.columns.second;
    const std::string problem = text_problem(file_.schema->kind(), fields[layout_.columns.first],
                                             second ? fields[*second] : "");
    return problem.empty() || reject(problem);
  }

  bool admits_marked(Fields fields) {
    if (const std::optional<bool> comments = file_.schema->options().comments) return !*comments;
    const bool is_spaced = reads_as_comment(row_text());
    if (layout_.marked == Marked::kRow && !is_spaced) return true;
    if (!layout_.fits(fields) || (is_spaced && layout_.marked == Marked::kComment)) return false;
    if (is_spaced || layout_.marked == Marked::kComment) return skip(tally_.comments);
    return reject(fmt::format("{} may be a comment or data; give --comments or --no-comments",
                              excerpt(row_text())));
  }

  // NaN if it is no number, or if its separator is in doubt.
  double number_in(std::string_view field) const {
    if (layout_.has_decimal_commas && may_group_thousands(field, '.')) return NAN;
    if (double value = 0; read_decimal(field.begin(), field.end(), value) == field.end())
      return value;
    return untidy_number_in(field);
  }

  [[gnu::noinline]] double untidy_number_in(std::string_view field) const {
    if (!layout_.has_decimal_commas && may_group_thousands(field, ',')) return NAN;
    std::string pointed(field);
    std::ranges::replace(pointed, ',', '.');
    if (file_.schema->kind() == Kind::kEdges) return parse_number(pointed).value_or(NAN);
    const std::string word = lower_case(field);
    if (word == "true" || word == "false") return word == "true" ? 1 : 0;
    return parse_number(pointed).value_or(NAN);
  }

  bool add_numbers(Fields fields) {
    const std::size_t before = rows_.numbers.size();
    for (const std::int64_t column : layout_.columns.numbers) {
      const double value = number_in(fields[column]);
      if (!is_fit_number(*file_.schema, value)) {
        rows_.numbers.resize(before);
        return reject(number_problem(*file_.schema, layout_.header, column, fields[column]));
      }
      rows_.numbers.push_back(static_cast<float>(value));
    }
    return true;
  }

  const TextFile& file_;
  const Layout& layout_;
  std::string_view text_;
  Rows& rows_;
  Tally& tally_;
  std::int64_t begin_ = 0;
  // The line at `counted_`.
  std::int64_t line_;
  std::int64_t counted_ = 0;
  bool has_too_many_bad_ = false;
};

class TextPart : public Part {
 public:
  TextPart(const std::filesystem::path& path, Schema& schema)
      : stored_(std::make_shared<StoredFile>(path)), read_some_(text_of(stored_)) {
    PaddedText start;
    start.resize(0);
    for (std::int64_t size = kFirstBytes; !is_at_end_ && start.size() < kMostBytes; size *= 16)
      fill(start, std::min(size, kMostBytes));
    const std::optional<Layout> layout = find_layout(start, is_at_end_, stored_->name(), schema);
    if (!layout) return;
    file_ = std::make_shared<TextFile>(TextFile{stored_->name(), *layout, &schema});
    line_ += count_lines(start.view().substr(0, layout->start));
    waiting_ = start.view().substr(layout->start);
  }

  bool next(Piece& piece) override {
    if (is_at_end_ && waiting_.empty()) return false;
    PaddedText& text = piece.text;
    text.resize(0);
    const std::int64_t length = read_rows(text);
    waiting_.insert(0, text.view().substr(length));
    text.resize(length);
    piece.parse = [file = file_, line = line_](const PaddedText& own, Rows& rows, Tally& tally) {
      PieceParser(*file, own, line, rows, tally).parse();
      rows.place = [&rows, &own, line, name = &file->name](std::int64_t row) {
        return line_place(*name, line + count_lines(own.view().substr(0, rows.origins[row])));
      };
    };
    line_ += count_lines(text.view());
    return true;
  }

  std::int64_t bytes_read() const override { return stored_->bytes_read(); }
  std::optional<InputFile> describe() const override { return stored_->describe(); }

 private:
  // A folder may hold thousands of small files.
  static constexpr std::int64_t kFirstBytes = 1 << 13;

  void fill(PaddedText& text, std::int64_t size) {
    std::int64_t filled = text.size();
    text.resize(size);
    const std::size_t taken = waiting_.copy(text.data() + filled, size - filled);
    waiting_.erase(0, taken);
    filled += static_cast<std::int64_t>(taken);
    if (!is_at_end_) {
      filled += read_fully(read_some_, text.data() + filled, size - filled);
      is_at_end_ = filled < size;
    }
    text.resize(filled);
  }

  // Returns the length of the whole rows among what it read.
  std::int64_t read_rows(PaddedText& text) {
    for (std::int64_t size = kPieceBytes; text.size() < kMostBytes; size *= 2) {
      fill(text, std::min(size, kMostBytes));
      if (is_at_end_ && waiting_.empty()) return text.size();
      if (const std::int64_t length = whole_rows(text, file_->layout.delimiter)) return length;
    }
    // A quote that is open for so long is a stray one, which spoils only its own line.
    Tokenizer tokenizer;
    tokenizer.start(text, file_->layout.delimiter);
    tokenizer.next_row();
    require<FileError>(tokenizer.position() < text.size(), line_place(file_->name, line_),
                       "it is longer than {} bytes, which is the limit", kMaxRowBytes);
    return tokenizer.position();
  }

  std::shared_ptr<StoredFile> stored_;
  ReadSome read_some_;
  std::shared_ptr<const TextFile> file_;
  // Read, and not yet in a piece.
  std::string waiting_;
  bool is_at_end_ = false;
  std::int64_t line_ = 1;
};

}  // namespace

std::unique_ptr<Part> open_text(const std::filesystem::path& path, Schema& schema) {
  return std::make_unique<TextPart>(path, schema);
}

}  // namespace nearhop::table
