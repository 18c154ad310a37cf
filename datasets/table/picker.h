// Internal: chooses columns in one header, by the options and by the names that people use.
#pragma once

#include <nearhop/datasets/table/columns.h>

namespace nearhop::table {

using Position = std::optional<std::int64_t>;

/// The column of that name, or else of that name in another case.
Position find_given(const Cells& header, const std::string& name);
/// If it is a whole number.
Position as_position(const std::string& given);

Naming naming_by_words(Kind kind, const Cells& row);

struct Picked {
  Columns columns;
  /// Whether there were others that the user might have meant.
  bool was_guessed = false;
};

/// The arguments are Schema's.
Picked pick_columns(Kind kind, const InputOptions& options, const Cells& features,
                    const std::string& file, const Cells& header, std::int64_t width);

}  // namespace nearhop::table
