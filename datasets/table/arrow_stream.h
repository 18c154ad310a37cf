// Internal: the record batches of an Arrow stream, each released when its last user is done.
#pragma once

#include <nearhop/datasets/arrow_abi.h>

#include <filesystem>
#include <memory>
#include <string>

namespace nearhop::table {

/// Errors are FileErrors.
class ArrowStream {
 public:
  /// Takes over `stream`. Messages call it `name`.
  ArrowStream(ArrowArrayStream& stream, std::string name);
  /// Through the reader that set_parquet_reader() was given.
  static ArrowStream of_parquet(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  /// A struct, with a child for each column.
  const std::shared_ptr<const ArrowSchema>& type() const { return type_; }
  /// One that is not empty, or null at the end.
  std::shared_ptr<const ArrowArray> next();

 private:
  void check(int status) const;

  std::string name_;
  std::shared_ptr<ArrowArrayStream> stream_;
  std::shared_ptr<const ArrowSchema> type_;
};

}  // namespace nearhop::table
