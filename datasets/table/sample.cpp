#include <nearhop/datasets/table/sample.h>
#include <nearhop/datasets/text.h>

#include <algorithm>
#include <map>
#include <utility>

namespace nearhop::table {
namespace {

constexpr std::size_t kSampleRows = 200;

// Excel reads a first line of sep=X.
std::optional<char> declared_delimiter(std::string_view line) {
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  line = line.substr(0, line.find_first_of("\r\n"));
  if (line.size() == 7 && line.starts_with('"') && line.ends_with('"')) line = line.substr(1, 5);
  const bool declares = line.size() == 5 && line.starts_with("sep=") && is_delimiter(line[4]);
  return declares ? std::optional(line[4]) : std::nullopt;
}

struct Candidate {
  Sample sample;
  // For its width. Rows that may be comments count only among equals.
  std::pair<std::int64_t, std::int64_t> votes{};
};

Candidate split_by(char delimiter, const PaddedText& text, bool is_whole, bool has_comments) {
  Candidate result{{.delimiter = delimiter}};
  Sample& sample = result.sample;
  std::map<std::int64_t, std::pair<std::int64_t, std::int64_t>> votes;
  Tokenizer tokenizer;
  tokenizer.start(text, delimiter);
  if (declared_delimiter(text.view())) tokenizer.next_row();
  sample.start = std::min(tokenizer.position(), text.size());
  for (bool was_blank = false; !tokenizer.at_end() && sample.rows.size() < kSampleRows;) {
    const std::int64_t begin = tokenizer.position();
    const auto fields = tokenizer.next_row();
    if (!is_whole && tokenizer.position() > text.size()) break;
    const bool follows_blank_line = std::exchange(was_blank, is_blank_row(fields));
    if (was_blank) continue;
    const std::string_view line = tokenizer.line_at(begin);
    const bool may_be_comment = has_comments && is_marked(line);
    (may_be_comment ? sample.marked : sample.rows)
        .push_back({begin, std::min(tokenizer.position(), text.size()), line,
                    Cells(fields.begin(), fields.end()), follows_blank_line});
    if (fields.size() < 2 || (may_be_comment && reads_as_comment(line))) continue;
    auto& count = votes[std::ssize(fields)];
    ++(may_be_comment ? count.second : count.first);
    if (count <= result.votes) continue;
    result.votes = count;
    sample.width = std::ssize(fields);
  }
  return result;
}

// Rows of numbers alone, or with the attributes that NetworkX writes after an edge.
std::int64_t count_telling_rows(const Sample& sample) {
  return std::ranges::count_if(sample.rows, [](const SampleRow& row) {
    const std::int64_t width = row.used_width();
    if (width < 2) return false;
    if (width > 2 && row.cells[2].starts_with('{')) return true;
    std::string last = row.cells[width - 1];
    if (width > 2) std::ranges::replace(last, ',', '.');
    const auto is_number = [](std::string_view cell) { return parse_number(cell).has_value(); };
    return is_number(last) &&
           std::all_of(row.cells.begin(), row.cells.begin() + width - 1, is_number);
  });
}

std::string describe(char delimiter) {
  if (delimiter == ' ') return "spaces";
  return delimiter == '\t' ? "tabs" : excerpt({&delimiter, 1});
}

}  // namespace

std::int64_t SampleRow::used_width() const {
  std::int64_t width = std::ssize(cells);
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

bool reads_as_comment(std::string_view line) {
  line.remove_prefix(line.find_first_of("#%") + 1);
  return line.empty() || std::string_view(" \t#%").find(line[0]) != std::string_view::npos;
}

Sample take_sample(const PaddedText& text, bool is_whole, const std::string& file, Schema& schema) {
  const auto split = [&](char delimiter) {
    return split_by(delimiter, text, is_whole, schema.options().comments.value_or(true));
  };
  if (const std::optional<char> given = schema.options().delimiter) return split(*given).sample;
  if (const auto declared = declared_delimiter(text.view())) return split(*declared).sample;

  // Commas come last, since numbers and names hold them too.
  Candidate best;
  char rival = 0;
  for (const char delimiter : {'\t', ';', ','}) {
    if (text.view().find(delimiter) == std::string_view::npos) continue;
    Candidate next = split(delimiter);
    if (next.votes > best.votes) {
      best = std::move(next);
      rival = 0;
    } else if (next.votes == best.votes && next.votes.first > 0) {
      rival = delimiter;
    }
  }
  // Ids hold spaces more often than any of those, so spaces need more than a majority.
  Candidate spaces = split(' ');
  const std::int64_t telling = count_telling_rows(spaces.sample);
  // An empty field between tabs would vanish among spaces.
  const bool has_gaps =
      best.sample.delimiter == '\t' &&
      std::pair(best.votes, best.sample.width) > std::pair(spaces.votes, spaces.sample.width);
  if (best.sample.width == 0 || spaces.votes.first > 2 * best.votes.first ||
      (!has_gaps && 2 * telling > std::ssize(spaces.sample.rows) &&
       telling > count_telling_rows(best.sample))) {
    const bool was_close = best.votes.first > 0 && best.votes.first >= spaces.votes.first;
    rival = was_close ? best.sample.delimiter : '\0';
    best = std::move(spaces);
  }
  if (text.view().find('|') != std::string_view::npos) {
    Candidate bars = split('|');
    const bool is_tie = bars.votes == best.votes && bars.votes.first > 0;
    // As in "7 | 8".
    const auto has_lone_bar = [](const SampleRow& row) {
      return std::ranges::count(row.cells, "|") > 0;
    };
    const bool are_padded =
        best.sample.delimiter == ' ' && std::ranges::any_of(best.sample.rows, has_lone_bar);
    if (bars.votes > best.votes || (is_tie && are_padded)) {
      const bool was_close = !are_padded && 2 * best.votes.first > bars.votes.first;
      rival = was_close ? best.sample.delimiter : '\0';
      best = std::move(bars);
    } else if (is_tie && rival == 0) {
      rival = '|';
    }
  }
  if (rival != 0) {
    schema.assumptions().add(file,
                             "fields were taken to be separated by {}, and not by {}; --delimiter "
                             "says which",
                             describe(best.sample.delimiter), describe(rival));
  }
  return std::move(best.sample);
}

}  // namespace nearhop::table
