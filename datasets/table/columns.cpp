#include <nearhop/datasets/table/columns.h>
#include <nearhop/datasets/table/picker.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>

#include <map>

namespace nearhop::table {
namespace {

// The same names in another header, if it has them all.
std::optional<Columns> moved(Columns columns, const Cells& from, const Cells& to) {
  bool has_all = true;
  const auto move = [&](std::int64_t& column) {
    const Position found = find_given(to, from[column]);
    has_all = has_all && found && std::ranges::count(from, from[column]) == 1;
    column = found.value_or(0);
  };
  move(columns.first);
  if (columns.second) move(*columns.second);
  std::ranges::for_each(columns.numbers, move);
  return has_all ? std::optional(columns) : std::nullopt;
}

}  // namespace

Naming Schema::naming(const Cells& row) const {
  bool has_given = false;
  bool lacks_given = false;
  for (const std::string& name :
       {options_.source, options_.target, options_.weight, features_.empty() ? "" : features_[0]}) {
    if (name.empty() || name == "none" || as_position(name)) continue;
    (find_given(row, name) ? has_given : lacks_given) = true;
  }
  const auto is_in_row = [&](const std::string& name) { return find_given(row, name).has_value(); };
  if ((has_given && !lacks_given) ||
      (!first_.header.empty() && std::ranges::all_of(first_.header, is_in_row))) {
    return Naming::kSure;
  }
  return std::max(naming_by_words(kind_, row), has_given ? Naming::kLikely : Naming::kNone);
}

Columns Schema::choose(const std::string& file, const Cells& header, std::int64_t width) {
  const bool is_first = first_.width == 0;
  if (!is_first && width == first_.width && (header.empty() || header == first_.header)) {
    const Columns& columns = first_.columns;
    const bool are_chosen = !options_.source.empty() && !options_.target.empty();
    if (kind_ == Kind::kEdges && header != first_.header && !are_chosen &&
        (columns.first != 0 || columns.second != 1)) {
      assumptions_.add(
          file,
          "it has no header, so its edges were taken to go from column {} to column {}, as in {}",
          columns.first + 1, columns.second.value_or(0) + 1, first_.file);
    }
    return columns;
  }
  auto [columns, was_guessed] = pick_columns(kind_, options_, features_, file, header, width);
  const Choice choice{file, header, width, std::move(columns)};
  if (is_first) first_ = choice;
  const std::size_t count = choice.columns.numbers.size();
  if (count != first_.columns.numbers.size()) {
    require<FileError>(kind_ != Kind::kEdges, file,
                       "it has {} weights, unlike {}; give --weight none to read none",
                       count == 0 ? "no" : "a column of", first_.file);
    fail<FileError>(file, "it has {} features, but {} has {}", count, first_.file, num_numbers());
  }
  if (!is_first && !header.empty() && !first_.header.empty()) {
    if (const auto same = moved(first_.columns, first_.header, header)) return *same;
    require<FileError>(kind_ == Kind::kEdges, file, "its columns are not those of {}", first_.file);
    was_guessed = was_guessed || naming_by_words(kind_, header) != Naming::kSure;
  }
  tell_of(choice, was_guessed);
  return choice.columns;
}

void Schema::tell_of(const Choice& choice, bool was_guessed) {
  const Columns& columns = choice.columns;
  if (!columns.second) return;
  const std::string first = column_name(choice.header, columns.first);
  const std::string second = column_name(choice.header, *columns.second);
  if (kind_ == Kind::kEdges && !options_.bipartite && lower_case(first).starts_with("\"user") &&
      lower_case(second).starts_with("\"item")) {
    assumptions_.add(choice.file,
                     "a user and an item with the same id were taken as one node; --bipartite "
                     "keeps them apart");
  }
  if (kind_ == Kind::kFeatures) {
    assumptions_.add(choice.file, "column {} is named as a label, and so is no feature", second);
  } else if (was_guessed && kind_ == Kind::kEdges) {
    assumptions_.add(choice.file,
                     "edges were taken to go from column {} to column {}{}; --source, --target and "
                     "--weight choose columns",
                     first, second, columns.numbers.empty() ? ", without weights" : "");
  } else if (was_guessed && kind_ == Kind::kLabels) {
    assumptions_.add(choice.file, "column {} was taken as the id, and column {} as the label",
                     first, second);
  }
}

void Schema::remember_first_row(const std::string& file, const Cells& row) {
  doubtful_.file = file;
  doubtful_.header = row;
}

void Schema::require_new_first_row(const std::string& file, const Cells& row) const {
  if (std::ranges::is_permutation(row, doubtful_.header)) {
    fail<FileError>(file,
                    "it begins with {}, as {} does; give --header if that names the columns, or "
                    "else --no-header",
                    excerpt(fmt::format("{}", fmt::join(row, ", "))), doubtful_.file);
  }
}

Cells Schema::number_columns() const {
  Cells columns = features_;
  const Cells& header = first_.header;
  if (!columns.empty() || (header.empty() && !first_.columns.second)) return columns;
  std::map<std::string_view, std::int64_t> uses;
  for (const std::string& name : header) ++uses[name];
  for (const std::int64_t column : first_.columns.numbers) {
    const bool has_own_name = !header.empty() && !header[column].empty() &&
                              is_text(header[column]) && uses[header[column]] == 1;
    columns.push_back(has_own_name ? header[column] : std::to_string(column + 1));
  }
  return columns;
}

std::string column_name(const Cells& header, std::int64_t column) {
  return header.empty() || header[column].empty() ? std::to_string(column + 1)
                                                  : excerpt(header[column]);
}

}  // namespace nearhop::table
