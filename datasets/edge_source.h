// The edges of any input, as a stream of rows of text ids, in bounded memory.
#pragma once

#include <nearhop/datasets/input.h>

#include <memory>
#include <span>
#include <string_view>

namespace nearhop {

/// This many bytes after the end of any id in a batch may be read, whatever they hold.
inline constexpr std::int64_t kIdPadding = 16;

/// Some thousands of consecutive rows, or none. Its views last only for the call that is given it.
struct EdgeBatch {
  /// From 0 and without gaps, in the order of the input. Where batches end depends on the data
  /// alone.
  std::int64_t sequence = 0;
  /// Ids are valid UTF-8 of 1 to kMaxIdBytes bytes, without NUL.
  std::span<const std::string_view> src{};
  std::span<const std::string_view> dst{};
  /// Finite. Empty unless the source is weighted.
  std::span<const float> weight{};
  /// Nodes that exist even if no edge names them, from formats that declare their nodes. They may
  /// be named by edges too. Unless the source is bipartite, all are in `src_nodes`.
  std::span<const std::string_view> src_nodes{};
  std::span<const std::string_view> dst_nodes{};
  /// Names a row for a message: "edges.csv: line 12". Slow.
  std::function<std::string(std::int64_t row)> place{};

  std::int64_t size() const { return std::ssize(src); }
};

/// Reads its input once. Throws FileError for a file that is missing, damaged or malformed; of
/// several malformed rows it names the first.
class EdgeSource {
 public:
  /// `worker` is below num_threads(), and no two calls that run at once have the same.
  using Consume = std::function<void(const EdgeBatch& batch, int worker)>;

  /// Opens the first file and finds its columns. Formats other than tables are held in memory, and
  /// their ids are their node numbers in decimal: from 1 in Matrix Market, and otherwise from 0.
  explicit EdgeSource(const InputPaths& paths, const InputOptions& options = {});
  /// Takes over an Arrow stream of record batches, and releases it. It is read only on the thread
  /// that calls this object.
  explicit EdgeSource(ArrowArrayStream* table, const InputOptions& options = {});
  EdgeSource(EdgeSource&&) noexcept;
  EdgeSource& operator=(EdgeSource&&) noexcept;
  ~EdgeSource();

  const InputOptions& options() const;
  bool is_weighted() const;
  /// By the options, or because the input is a matrix that is not square.
  bool is_bipartite() const;

  /// Parses the next few megabytes on all threads, each of which hands its batches to `consume`.
  /// Returns false, having consumed nothing, at the end. Between rounds no call is running, and
  /// all batches up to some sequence number have been consumed: the time to grow or spill a table.
  bool read_round(const Consume& consume);
  void read_all(const Consume& consume) {
    while (read_round(consume)) {
    }
  }

  /// From 0 to 1, by stored bytes. Stays 0 if the size is unknown.
  double progress() const;
  /// Complete once read_round() has returned false.
  const InputSummary& summary() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nearhop
