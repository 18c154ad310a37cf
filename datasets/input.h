// What every reader of a user's own files shares: options, limits, and an account of what was read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

struct ArrowArrayStream;

namespace nearhop {

inline constexpr std::int64_t kMaxIdBytes = 4096;
/// For a row of a table, with any line breaks inside its quotes.
inline constexpr std::int64_t kMaxRowBytes = 1 << 20;
/// A file may declare this many more nodes than its edges could name.
inline constexpr std::int64_t kMaxIsolatedNodes = 1 << 24;

/// Files, folders of files, or "-" for standard input.
using InputPaths = std::vector<std::filesystem::path>;

struct InputOptions {
  /// Columns, by name or by position from 1. Left empty, they are found as docs/formats.md says.
  /// A weight of "none" leaves out a column that is named as one.
  std::string source{};
  std::string target{};
  std::string weight{};
  /// Whether the first row names the columns. Left out, it is told from the rows.
  std::optional<bool> header{};
  /// A space stands for any run of spaces and tabs. Left out, it is told from the rows.
  std::optional<char> delimiter{};
  /// Whether a line that begins with # or % is a comment even if it would fit as a row. Left out,
  /// it is told from the rows, and doubt makes the line malformed.
  std::optional<bool> comments{};
  /// How many malformed rows to pass over. One more is an error.
  std::int64_t max_bad_rows = 0;
  /// Where to list those rows, as CSV. It is written whenever the input is read to its end.
  std::filesystem::path rejects{};
  /// If not, a row with a negative weight is malformed.
  bool allow_negative_weights = true;
  /// Left out, it is for the reader's caller to choose. An EdgeSource gives rows as they are.
  std::optional<bool> directed{};
  /// Sources and targets are different things, even where their ids are the same.
  bool bipartite = false;
  /// About the most memory that a stream of rows holds. It never changes a result.
  std::int64_t buffer_bytes = std::int64_t{64} << 20;
};

struct InputFile {
  std::string path;
  /// The size and the XXH3-128 hash, in hexadecimal, of the bytes as they are stored.
  std::int64_t bytes = 0;
  std::string hash{};

  bool operator==(const InputFile&) const = default;
};

struct InputSummary {
  /// In the order of reading. None for a table in memory.
  std::vector<InputFile> files{};
  /// Rows that were taken, and malformed ones that were not.
  std::int64_t rows = 0;
  std::int64_t rejected_rows = 0;
  /// Sentences for the user: what was guessed or left out, and the flag that changes it.
  std::vector<std::string> assumptions{};
};

enum class InputFormat : std::uint8_t {
  kTable,  ///< text or Parquet, in any number of files
  kMatrixMarket,
  kNpz,
  kOgb,
  kGraphStore,
};

/// "table", "Matrix Market", "npz", "OGB" or "graph store".
std::string to_string(InputFormat format);

/// By the first bytes of a file, or the names in a folder. Only tables come in several paths.
InputFormat input_format(const InputPaths& paths);

/// The files that would be read, in order. A folder gives those under it by name, less hidden
/// files and the marks that jobs leave, such as _SUCCESS.
std::vector<std::filesystem::path> input_files(const InputPaths& paths);

/// What an InputSummary would say of a file, without parsing it.
InputFile describe_file(const std::filesystem::path& path);

/// Fills `stream` with the rows of a Parquet file, or throws. The library has no Parquet code of
/// its own: the Python package sets this, from pyarrow.
using ParquetReader = std::function<void(const std::filesystem::path&, ArrowArrayStream* stream)>;
void set_parquet_reader(ParquetReader reader);

}  // namespace nearhop
