#include <nearhop/datasets/table/part.h>
#include <nearhop/datasets/text.h>

namespace nearhop::table {
namespace {

std::string problem_of(std::string_view role, std::string_view text) {
  if (text.empty()) return fmt::format("the {} is missing", role);
  if (std::ssize(text) > kMaxIdBytes) {
    return fmt::format("the {} has {} bytes, and the limit is {}", role, text.size(), kMaxIdBytes);
  }
  if (is_text(text)) return "";
  if (text.find('\0') != std::string_view::npos)
    return fmt::format("the {} {} holds a NUL", role, excerpt(text));
  return fmt::format("the {} {} is not UTF-8; save the file in that encoding", role, excerpt(text));
}

}  // namespace

bool Tally::reject(const InputOptions& options, std::string_view file, std::string_view unit,
                   std::int64_t number, std::string_view reason, std::string_view text) {
  bad.add([&] { return fmt::format("{}: {} {}: {}", file, unit, number, reason); });
  if (!options.rejects.empty()) {
    rejects +=
        fmt::format("{},{},{},{}\n", text_cell(file), number, text_cell(reason), text_cell(text));
  }
  return bad.count <= options.max_bad_rows;
}

std::string text_problem(Kind kind, std::string_view first, std::string_view second) {
  std::string problem = problem_of(kind == Kind::kEdges ? "source" : "id", first);
  if (!problem.empty() || (kind != Kind::kEdges && second.empty())) return problem;
  return problem_of(kind == Kind::kEdges ? "target" : "label", second);
}

std::string number_problem(const Schema& schema, const Cells& header, std::int64_t column,
                           std::string_view found) {
  const bool is_grouped = may_group_thousands(found, ',') || may_group_thousands(found, '.');
  const bool is_negative = parse_number(found).value_or(0) < 0;
  if (is_grouped && (!is_negative || schema.options().allow_negative_weights)) {
    return fmt::format(
        "{} in column {} may be a fraction or thousands; save numbers with a decimal "
        "point and no thousands separator",
        excerpt(found), column_name(header, column));
  }
  const bool is_feature = schema.kind() != Kind::kEdges;
  std::string_view advice;
  if (found.find_first_of("0123456789") == std::string_view::npos) {
    if (is_feature && !means_missing(found)) advice = "; --feature-columns names those to read";
  } else if (found.find_first_of(",' \xA0") != std::string_view::npos) {
    advice = "; a number has no thousands separator or unit";
  }
  return fmt::format("expected a finite {}{} in column {}, found {}{}",
                     is_feature ? "number" : "weight",
                     schema.options().allow_negative_weights ? "" : " that is not negative",
                     column_name(header, column), excerpt(found), advice);
}

}  // namespace nearhop::table
