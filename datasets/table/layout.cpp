#include <nearhop/datasets/table/evidence.h>
#include <nearhop/datasets/table/layout.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>

namespace nearhop::table {
namespace {

constexpr std::size_t kMostTitles = 20;

bool is_digits(const std::string& cell) {
  return cell.find_first_not_of("0123456789") == std::string::npos;
}

bool is_whole_float(const std::string& cell) { return cell.ends_with(".0") && is_number(cell); }

class LayoutFinder {
 public:
  LayoutFinder(const PaddedText& text, Sample sample, const std::string& file, Schema& schema)
      : text_(text.view()), sample_(std::move(sample)), file_(file), schema_(schema) {}

  Layout find() {
    layout_.delimiter = sample_.delimiter;
    const std::optional<std::size_t> header = find_header();
    const std::size_t titles = header ? *header : count_titles();
    if (titles > 0) {
      schema_.assumptions().add(file_, "{} line{} above the table, from {}, {} taken as its title",
                                titles, titles == 1 ? "" : "s", excerpt(rows()[0].line),
                                titles == 1 ? "was" : "were");
    }
    const std::size_t skipped = header ? titles + 1 : titles;
    layout_.start = skipped > 0 ? rows()[skipped - 1].end : sample_.start;
    // Among spaces, any comment of the right length would fit as a row.
    for (const SampleRow& row : sample_.marked) {
      if (row.begin == layout_.start && sample_.delimiter == ' ' && reads_as_comment(row.line))
        layout_.start = row.end;
    }
    data_ = rows().subspan(skipped);
    find_width(header);
    if (!header) find_header_in_comment();
    layout_.columns = schema_.choose(file_, layout_.header, layout_.width);
    if (layout_.header.empty()) tell_of_first_row();
    if (!header && !layout_.header.empty()) tell_of_comment();
    if (schema_.kind() == Kind::kEdges) judge_ids();
    judge_marked_lines();
    judge_numbers();
    return layout_;
  }

 private:
  SampleRows rows() const { return sample_.rows; }
  std::string place(const SampleRow& row) const {
    return line_place(file_, count_lines(text_.substr(0, row.begin)) + 1);
  }

  bool is_full(const SampleRow& row) const {
    const auto filled = std::ranges::count_if(row.cells, [](auto& cell) { return !cell.empty(); });
    const std::int64_t least = std::min(sample_.width, rows().back().used_width());
    return filled >= 2 && std::ssize(row.cells) >= least && row.used_width() <= sample_.width;
  }

  // Rows that might be data are passed over only for a header that is sure, or set apart from them.
  std::optional<std::size_t> find_header() {
    const std::optional<bool> given = schema_.options().header;
    if (given == false) return std::nullopt;
    std::optional<std::size_t> first_full;
    std::optional<std::size_t> guess;
    bool is_past_codes = false;
    for (std::size_t i = 0; i < std::min(rows().size(), kMostTitles + 1); ++i) {
      const SampleRow& row = rows()[i];
      const SampleRows below = rows().subspan(i + 1);
      const Naming naming = row.used_width() >= 2 ? schema_.naming(row.cells) : Naming::kNone;
      if (naming == Naming::kSure) return i;
      if (!is_full(row)) continue;
      const bool is_unlike_data = !is_past_codes && stands_out(row.cells, below);
      const bool is_apart = !is_past_codes && (!first_full || row.follows_blank_line);
      if (naming == Naming::kLikely && (is_apart || is_unlike_data))
        return is_unlike_data || given ? i : guessed(i);
      if (is_unlike_data && is_apart) guess = i;
      if (!first_full) first_full = i;
      if (is_number(row.cells[0]) || recurs(row.cells, below)) break;
      is_past_codes = is_past_codes || has_digit(row.cells[0]);
    }
    if (guess) return given ? *guess : guessed(*guess);
    return given && !names_in_comment() ? first_full : std::nullopt;
  }

  std::size_t guessed(std::size_t header) {
    const SampleRow& row = rows()[header];
    schema_.require_new_first_row(file_, row.cells);
    schema_.assumptions().add(
        place(row), "{} was taken as a header; if it is data, give --no-header", excerpt(row.line));
    return header;
  }

  // Without a header, a title must not pass for a damaged row.
  std::size_t count_titles() const {
    const auto is_title = [&](const SampleRow& row) {
      if (is_full(row) || !could_be_name(row.cells[0])) return false;
      // R's header, which has no name for the rows' numbers.
      if (row.line.starts_with('"') && sample_.width > 2 && row.used_width() + 1 == sample_.width)
        return false;
      const bool is_phrase = row.used_width() == 1 && row.cells[0].find(' ') != std::string::npos;
      return is_phrase || (&row != &rows().back() && (&row + 1)->follows_blank_line) ||
             mostly(rows().last(rows().size() / 2), 0, is_number);
    };
    const std::size_t count = std::ranges::find_if_not(rows(), is_title) - rows().begin();
    return count < rows().size() && count <= kMostTitles ? count : 0;
  }

  void find_width(std::optional<std::size_t> header) {
    const std::int64_t most = header ? std::ssize(rows()[*header].cells) : sample_.width;
    layout_.width = data_.empty() ? most : 2;
    if (header) layout_.width = rows()[*header].used_width();
    for (const SampleRow& row : data_) {
      if (std::ssize(row.cells) == most) layout_.width = std::max(layout_.width, row.used_width());
    }
    // NetworkX writes a dictionary after each edge.
    layout_.is_ragged = !header && sample_.delimiter == ' ' &&
                        mostly(data_, 2, [](auto& cell) { return cell.starts_with('{'); });
    if (layout_.is_ragged) layout_.width = 3;
    if (header) layout_.header = rows()[*header].cells;
    if (header) layout_.header.resize(layout_.width);
  }

  // As in SNAP's files. Returns where that line ends, too.
  std::optional<std::pair<Cells, std::int64_t>> names_in_comment() const {
    const auto is_above = [&](const SampleRow& row) {
      return rows().empty() || row.begin < rows()[0].begin;
    };
    const auto last = std::ranges::find_if_not(sample_.marked, is_above);
    if (last == sample_.marked.begin()) return std::nullopt;
    std::string_view line = (last - 1)->line;
    line.remove_prefix(line.find_first_of("#%"));
    PaddedText text;
    text.assign(line.substr(std::min(line.find_first_not_of("#% \t"), line.size())));
    for (const char delimiter : {sample_.delimiter, ' '}) {
      Tokenizer tokenizer;
      tokenizer.start(text, delimiter);
      const auto fields = tokenizer.next_row();
      const Cells names(fields.begin(), fields.end());
      // In "source -> target" and "Format: src dst", the words are not above their columns.
      const bool is_prose = std::ranges::any_of(names, [](const std::string& name) {
        return name.ends_with(':') ||
               (!name.empty() && name.find_first_not_of("<=->|") == std::string::npos);
      });
      if (!is_prose && std::ssize(names) == sample_.width && schema_.naming(names) != Naming::kNone)
        return std::pair(names, (last - 1)->end);
    }
    return std::nullopt;
  }

  void find_header_in_comment() {
    const auto found = schema_.options().header == false ? std::nullopt : names_in_comment();
    if (!found) return;
    layout_.header = found->first;
    layout_.header.resize(layout_.width);
    layout_.start = std::max(layout_.start, found->second);
  }

  void tell_of_comment() {
    const Columns& columns = layout_.columns;
    if (schema_.kind() != Kind::kEdges || schema_.options().header ||
        (columns.first == 0 && columns.second == 1)) {
      return;
    }
    schema_.assumptions().add(file_,
                              "the comment above the rows was taken as a header, so edges go from "
                              "column {} to column {}; if it is none, give --no-header",
                              columns.first + 1, columns.second.value_or(0) + 1);
  }

  void judge_ids() {
    constexpr int kLeastRows = 10;
    const std::int64_t first = layout_.columns.first;
    const std::int64_t second = layout_.columns.second.value_or(first);
    layout_.has_numbered_ids =
        mostly(data_, first, is_digits, kLeastRows) && mostly(data_, second, is_digits, kLeastRows);
    if (schema_.options().bipartite) return;
    // pandas writes a column of integers like that once it has had a gap.
    for (const auto& [whole, floats] : {std::pair(first, second), std::pair(second, first)}) {
      if (!mostly(data_, whole, is_digits) || !mostly(data_, floats, is_whole_float)) continue;
      schema_.assumptions().add(file_,
                                "the ids in column {} end in .0, unlike those in column {}; ids "
                                "are text, so 7.0 and 7 were taken as two nodes",
                                column_name(layout_.header, floats),
                                column_name(layout_.header, whole));
    }
  }

  void tell_of_first_row() {
    if (data_.empty() || schema_.options().header || !layout_.fits(data_[0].cells)) return;
    const Cells& cells = data_[0].cells;
    const bool has_number =
        is_number(cells[layout_.columns.first]) ||
        std::ranges::any_of(layout_.columns.numbers, [&](auto i) { return is_number(cells[i]); });
    // pandas numbers the columns that have no names.
    const bool may_number_columns =
        cells[0] == "0" && cells[1] == "1" &&
        !(mostly(data_.subspan(1), 0, is_number, 0) && mostly(data_.subspan(1), 1, is_number, 0));
    if (has_number && !may_number_columns) return;
    constexpr std::size_t kRowsToRecurIn = 5;
    if (std::ranges::none_of(cells, has_digit) && !recurs(cells, data_.subspan(1))) {
      if (data_.size() > kRowsToRecurIn) schema_.require_new_first_row(file_, cells);
      schema_.remember_first_row(file_, cells);
    }
    schema_.assumptions().add(place(data_[0]),
                              "{} was taken as data; if it is a header, give --header",
                              excerpt(data_[0].line));
  }

  void judge_marked_lines() {
    if (const std::optional<bool> given = schema_.options().comments) {
      layout_.marked = *given ? Marked::kComment : Marked::kRow;
      return;
    }
    std::vector<SampleRow> fitting;
    std::ranges::copy_if(sample_.marked, std::back_inserter(fitting), [&](const SampleRow& row) {
      return row.begin >= layout_.start && layout_.fits(row.cells) && !reads_as_comment(row.line);
    });
    const auto has_marked_id = [&](const SampleRow& row) {
      const auto second = static_cast<std::size_t>(layout_.columns.second.value_or(0));
      return second > 0 && second < row.cells.size() && is_marked(row.cells[second]);
    };
    if (std::ranges::any_of(data_, has_marked_id) || std::ranges::any_of(fitting, has_marked_id) ||
        (data_.empty() && sample_.delimiter != ' ')) {
      layout_.marked = Marked::kRow;
      if (fitting.empty()) return;
      schema_.assumptions().add(place(fitting[0]),
                                "{} and lines like it were taken as data; if they are comments, "
                                "give --comments",
                                excerpt(fitting[0].line));
    } else if (mostly(data_, 0, is_number) ||
               (fitting.size() == 1 && !data_.empty() && fitting[0].begin < rows()[0].begin)) {
      layout_.marked = Marked::kComment;
    }
  }

  void judge_numbers() {
    std::optional<std::string> doubtful;
    bool has_decimal_points = false;
    bool has_whole_numbers = false;
    for (const SampleRow& row : data_) {
      if (!layout_.fits(row.cells)) continue;
      for (const std::int64_t column : layout_.columns.numbers) {
        const std::string& cell = row.cells[column];
        const std::size_t at = cell.find_first_of(".,");
        has_whole_numbers = has_whole_numbers || at == std::string::npos;
        if (at == std::string::npos || !is_number(cell)) continue;
        if (!may_group_thousands(cell, cell[at])) {
          (cell[at] == ',' ? layout_.has_decimal_commas : has_decimal_points) = true;
        } else if (cell[at] == '.') {
          doubtful = cell;
        }
      }
    }
    if (!doubtful || sample_.delimiter != ';' || has_decimal_points) return;
    // Semicolons go with decimal commas, and a program that writes 1.250 would write 8.000 for 8.
    layout_.has_decimal_commas = layout_.has_decimal_commas || has_whole_numbers;
    if (layout_.has_decimal_commas) return;
    schema_.assumptions().add(file_, "the point in numbers such as {} was taken as a decimal point",
                              *doubtful);
  }

  std::string_view text_;
  Sample sample_;
  const std::string& file_;
  Schema& schema_;
  SampleRows data_;
  Layout layout_;
};

}  // namespace

std::optional<Layout> find_layout(const PaddedText& text, bool is_whole, const std::string& file,
                                  Schema& schema) {
  require<FileError>(!is_matrix_market(text.view()), file,
                     "a Matrix Market file must be given alone, by its name");
  const std::string_view start = text.view().substr(0, 1024);
  require<FileError>(std::ranges::count(start, '\0') <= std::ssize(start) / 8, file, "{}",
                     kNotText);
  Sample sample = take_sample(text, is_whole, file, schema);
  if (sample.width > 0) return LayoutFinder(text, std::move(sample), file, schema).find();
  if (!sample.rows.empty()) {
    const SampleRow& row = sample.rows[0];
    fail<FileError>(line_place(file, count_lines(text.view().substr(0, row.begin)) + 1),
                    "expected at least two fields, found {}; --delimiter names their separator",
                    excerpt(row.line));
  }
  require<FileError>(is_whole, line_place(file, count_lines(text.view()) + 1),
                     "no row ends within the first {} bytes, which is the limit", kMaxRowBytes);
  return std::nullopt;
}

}  // namespace nearhop::table
