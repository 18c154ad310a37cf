// Internal: the chosen columns of a table in any number of files, parsed on all threads.
//
// A round's pieces are parsed while one of its tasks reads, inflates and cuts those of the next.
#pragma once

#include <nearhop/datasets/table/part.h>
#include <nearhop/engine/file.h>

#include <exception>

namespace nearhop::table {

class Reader {
 public:
  /// Pieces are numbered from 0 in the order of the input.
  using Consume = std::function<void(const Rows& rows, std::int64_t sequence, int worker)>;

  /// Both go as far as the first columns.
  Reader(Schema schema, const InputPaths& paths);
  Reader(Schema schema, ArrowArrayStream* stream);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  const Schema& schema() const { return schema_; }
  /// As in EdgeSource.
  bool read_round(const Consume& consume);
  double progress() const;
  const InputSummary& summary() const { return summary_; }

 private:
  struct Round {
    std::vector<Piece> pieces;
    std::int64_t size = 0;
    /// What stopped the reading. Errors in the rows before it come first.
    std::exception_ptr error;
  };

  struct alignas(64) Worker {
    Rows rows;
  };

  void check_options() const;
  bool next_piece(Piece& piece);
  void fill(Round& round, std::int64_t count);
  std::int64_t round_size() const;
  bool begin_round();
  void end_round();
  Tally parse(std::int64_t piece, Rows& rows) const;
  void count(const Tally& tally);
  void finish();
  void write_rejects();

  Schema schema_;
  std::string name_;
  InputPaths files_;
  std::size_t next_file_ = 0;
  std::unique_ptr<Part> part_;
  bool may_read_ahead_ = false;
  Round current_;
  Round ahead_;
  bool is_finished_ = false;
  std::vector<Worker> workers_;
  std::int64_t sequence_ = 0;
  std::int64_t total_bytes_ = 0;
  std::int64_t finished_bytes_ = 0;
  Tally total_;
  std::optional<File> rejects_;
  InputSummary summary_;
};

}  // namespace nearhop::table
