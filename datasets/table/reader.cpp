#include <nearhop/datasets/byte_stream.h>
#include <nearhop/datasets/input_listing.h>
#include <nearhop/datasets/table/reader.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

#include <set>

namespace nearhop::table {
namespace {

// Of InputOptions::buffer_bytes. Each piece has a twin in the round ahead, and a worker's views of
// short rows take several times the piece's own size.
constexpr std::int64_t kBytesPerPiece = 1 << 20;
constexpr std::int64_t kBytesPerWorker = 2 << 20;
constexpr std::int64_t kMostPieces = 256;

bool is_parquet(const std::filesystem::path& path) {
  return first_bytes(path).starts_with(kParquetMark);
}

std::string plural(std::int64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

}  // namespace

Reader::Reader(Schema schema, const InputPaths& paths) : schema_(std::move(schema)) {
  check_options();
  const InputListing listing = list_input(paths);
  files_ = listing.files;
  name_ = paths[0] == "-" ? "standard input" : paths[0].string();
  if (paths.size() > 1) name_ += " and the other paths";
  for (const std::filesystem::path& file : listing.passed_over) {
    schema_.assumptions().add(file.string(), "it was not read, since its name begins with _");
  }
  may_read_ahead_ = std::ranges::none_of(files_, is_parquet);
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path& file : files_) {
    std::error_code error;
    if (!seen.insert(std::filesystem::canonical(file, error)).second && !error)
      schema_.assumptions().add(file.string(), "it was given twice, and so its rows count twice");
    const std::filesystem::path& rejects = schema_.options().rejects;
    require<FileError>(!std::filesystem::equivalent(file, rejects, error), rejects.string(),
                       "writing it would overwrite {}; name another file", file.string());
    const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
    total_bytes_ = error || total_bytes_ < 0 ? -1 : total_bytes_ + size;
  }
  // The first piece comes from the first file that has columns, or from a later one.
  fill(ahead_, 1);
  if (ahead_.error) std::rethrow_exception(ahead_.error);
}

Reader::Reader(Schema schema, ArrowArrayStream* stream)
    : schema_(std::move(schema)), part_(open_arrow(stream, schema_)) {
  check_options();
}

void Reader::check_options() const {
  const InputOptions& options = schema_.options();
  const char delimiter = options.delimiter.value_or(',');
  require(is_delimiter(delimiter), "delimiter",
          "expected an ASCII character other than a quote or a line end, found {}",
          excerpt({&delimiter, 1}));
  require(options.max_bad_rows >= 0, "max_bad_rows", "it must not be negative, found {}",
          options.max_bad_rows);
  if (!options.rejects.empty()) require_writable(options.rejects);
}

bool Reader::next_piece(Piece& piece) {
  while (part_ == nullptr || !part_->next(piece)) {
    if (const auto file = part_ != nullptr ? part_->describe() : std::nullopt) {
      summary_.files.push_back(*file);
      finished_bytes_ += file->bytes;
    }
    part_.reset();
    if (next_file_ == files_.size()) return false;
    const std::filesystem::path& path = files_[next_file_++];
    part_ = is_parquet(path) ? open_parquet(path, schema_) : open_text(path, schema_);
  }
  return true;
}

void Reader::fill(Round& round, std::int64_t count) {
  if (std::ssize(round.pieces) < count) round.pieces.resize(count);
  try {
    while (round.size < count && !round.error && next_piece(round.pieces[round.size])) ++round.size;
  } catch (const FileError&) {
    round.error = std::current_exception();
  }
}

std::int64_t Reader::round_size() const {
  return std::clamp<std::int64_t>(schema_.options().buffer_bytes / kBytesPerPiece, 2, kMostPieces);
}

bool Reader::begin_round() {
  if (is_finished_) return false;
  fill(ahead_, round_size());
  std::swap(current_, ahead_);
  if (current_.size == 0 && !current_.error) finish();
  return !is_finished_;
}

void Reader::end_round() {
  if (current_.error) std::rethrow_exception(current_.error);
  for (Piece& piece : current_.pieces) piece.parse = nullptr;
  sequence_ += std::exchange(current_.size, 0);
}

Tally Reader::parse(std::int64_t piece, Rows& rows) const {
  rows.first.clear();
  rows.second.clear();
  rows.numbers.clear();
  rows.origins.clear();
  Tally tally;
  current_.pieces[piece].parse(current_.pieces[piece].text, rows, tally);
  tally.rows = std::ssize(rows.first);
  return tally;
}

bool Reader::read_round(const Consume& consume) {
  if (!begin_round()) return false;
  std::vector<Tally> tallies(current_.size);
  const std::int64_t most_workers =
      std::clamp<std::int64_t>(schema_.options().buffer_bytes / kBytesPerWorker, 2, kMaxThreads);
  workers_.resize(std::min<std::int64_t>(num_threads(), most_workers));
  const auto work = [&](TaskQueue& queue) {
    Rows& rows = workers_[queue.worker()].rows;
    while (const auto task = queue.next()) {
      if (const std::int64_t piece = *task - 1; piece >= 0) {
        tallies[piece] = parse(piece, rows);
        consume(rows, sequence_ + piece, queue.worker());
      } else if (may_read_ahead_ && !current_.error) {
        fill(ahead_, round_size());
      }
    }
  };
  run_workers(current_.size + 1, work, std::clamp(current_.size, 1L, std::ssize(workers_)));
  for (const Tally& tally : tallies) count(tally);
  end_round();
  return true;
}

void Reader::count(const Tally& tally) {
  total_.rows += tally.rows;
  total_.bad.merge(tally.bad);
  total_.comments.merge(tally.comments);
  total_.headers.merge(tally.headers);
  total_.odd_ids.merge(tally.odd_ids);
  total_.long_quotes.merge(tally.long_quotes);
  if (const std::int64_t most = schema_.options().max_bad_rows; total_.bad.count > most) {
    throw FileError(most == 0
                        ? total_.bad.first
                        : fmt::format("{} (the first of more than {}, which is --max-bad-rows)",
                                      total_.bad.first, plural(most, "bad row")));
  }
  if (tally.rejects.empty()) return;
  const std::filesystem::path& path = schema_.options().rejects;
  if (!rejects_) rejects_ = File::scratch(std::filesystem::absolute(path).parent_path());
  rejects_->write(rejects_->size(), tally.rejects.data(), std::ssize(tally.rejects));
}

void Reader::write_rejects() {
  const std::filesystem::path& path = schema_.options().rejects;
  remove_unfinished_writes(path);
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    constexpr std::string_view kHeader = "file,line,reason,text\n";
    const File file = File::create(temporary, path.string());
    file.write(0, kHeader.data(), std::ssize(kHeader));
    if (rejects_) file.copy_from(*rejects_, std::ssize(kHeader));
  });
}

void Reader::finish() {
  is_finished_ = true;
  current_ = {};
  ahead_ = {};
  workers_.clear();
  const std::filesystem::path& rejects = schema_.options().rejects;
  if (!rejects.empty()) write_rejects();
  // An export that failed must not pass for a table of nothing.
  require<FileError>(total_.rows > 0 || files_.empty(), name_, "there are no rows of data{}",
                     total_.bad.count > 0 ? " but bad ones; the first is " + total_.bad.first : "");
  Assumptions& assumptions = schema_.assumptions();
  if (total_.comments.count > 0) {
    assumptions.add(total_.comments.first,
                    "it was taken as a comment, though it would fit as a row ({} in all); if such "
                    "lines are data, give --no-comments",
                    plural(total_.comments.count, "line"));
  }
  if (total_.headers.count > 0) {
    assumptions.add(total_.headers.first, "it repeats the header, and was passed over ({} in all)",
                    plural(total_.headers.count, "line"));
  }
  if (total_.odd_ids.count > 0) {
    assumptions.add(total_.odd_ids.first,
                    "it was taken as an edge, though other ids are numbers ({} in all)",
                    plural(total_.odd_ids.count, "such row"));
  }
  if (total_.long_quotes.count > 0) {
    assumptions.add(total_.long_quotes.first,
                    "its quotes span lines that look like rows, which were taken as one field ({} "
                    "in all); if they are rows, remove the opening quote",
                    plural(total_.long_quotes.count, "such field"));
  }
  if (total_.bad.count > 0) {
    assumptions.add(total_.bad.first, "{} left out in all; {}", plural(total_.bad.count, "bad row"),
                    rejects.empty() ? "--rejects FILE lists them" : "see " + rejects.string());
  }
  summary_.rows = total_.rows;
  summary_.rejected_rows = total_.bad.count;
  summary_.assumptions = assumptions.sentences();
}

double Reader::progress() const {
  if (is_finished_) return 1;
  if (total_bytes_ <= 0) return 0;
  const std::int64_t bytes = finished_bytes_ + (part_ != nullptr ? part_->bytes_read() : 0);
  return std::min(static_cast<double>(bytes) / static_cast<double>(total_bytes_), 1.0);
}

}  // namespace nearhop::table
