// Internal: finds the columns that a reader wants, alike in every file of a table.
#pragma once

#include <nearhop/datasets/input.h>
#include <nearhop/datasets/table/assumptions.h>

namespace nearhop::table {

using Cells = std::vector<std::string>;

/// InputOptions' `source` and `target` choose the first two things named here.
enum class Kind : std::uint8_t {
  kEdges,             ///< source, target, and perhaps a weight
  kLabels,            ///< id and label
  kFeatures,          ///< id, a label if a column is named as one, and numbers in all the others
  kLabelledFeatures,  ///< likewise, and there is a label
};

/// Positions from 0.
struct Columns {
  std::int64_t first = 0;
  std::optional<std::int64_t> second{};
  std::vector<std::int64_t> numbers{};
};

/// How sure it is, by the words alone, that a row is a header.
enum class Naming : std::uint8_t { kNone, kLikely, kSure };

/// What the files of one table share.
class Schema {
 public:
  /// `features`, if there are any, are the only columns of numbers to take, in their order.
  Schema(Kind kind, InputOptions options, Cells features = {})
      : kind_(kind), options_(std::move(options)), features_(std::move(features)) {}

  Kind kind() const { return kind_; }
  const InputOptions& options() const { return options_; }
  Assumptions& assumptions() { return assumptions_; }

  Naming naming(const Cells& row) const;
  /// `header` is empty, or has `width` names. Throws FileError if a column is missing, or if this
  /// file cannot give what the first one gave.
  Columns choose(const std::string& file, const Cells& header, std::int64_t width);
  /// For a first row that might be a header, and was taken as data.
  void remember_first_row(const std::string& file, const Cells& row);
  /// Throws if an earlier file began with this row, and it was taken as data there.
  void require_new_first_row(const std::string& file, const Cells& row) const;

  /// Of the first file.
  std::int64_t num_numbers() const { return std::ssize(first_.columns.numbers); }
  /// What would choose them again: nothing, if they are all the others and have no names.
  Cells number_columns() const;

 private:
  struct Choice {
    std::string file;
    Cells header;
    std::int64_t width = 0;
    Columns columns;
  };

  void tell_of(const Choice& choice, bool was_guessed);

  Kind kind_;
  InputOptions options_;
  Cells features_;
  Assumptions assumptions_;
  Choice first_;
  Choice doubtful_;
};

/// `"weight"`, or `3` if there is no header.
std::string column_name(const Cells& header, std::int64_t column);

}  // namespace nearhop::table
