// The rows go to a file as they are read, with provisional numbers. Once all the ids are known, the
// file is renumbered in place, sorted, and merged into the store.
#include <nearhop/datasets/ingest/bounded.h>
#include <nearhop/datasets/ingest/id_runs.h>
#include <nearhop/datasets/ingest/id_table.h>
#include <nearhop/datasets/ingest/pair_runs.h>
#include <nearhop/datasets/ingest/renumber.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/engine/resident.h>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kRowsPerTask = 1 << 15;

// What the steps of one build share.
struct Build {
  StoreWriter& writer;
  SortRoom room;
  Pairing pairing;
  BuildProgress progress;
};

// Returns the number of rows that had been read at the end of each run of ids.
template <class Pair>
std::vector<std::int64_t> read_rows(EdgeSource& source, const File& rows, IdRuns& ids,
                                    const Build& build) {
  IdTable table(source.is_bipartite());
  std::atomic<std::int64_t> num_rows{0};
  std::atomic<std::int64_t> ids_in_round{0};
  std::atomic<std::int64_t> text_in_round{0};
  const EdgeSource::Consume add = [&](const EdgeBatch& batch, int /*worker*/) {
    const Buffer<Pair> pairs(batch.size());
    table.add(batch, pairs.data());
    rows.write(num_rows.fetch_add(batch.size()) * sizeof(Pair), pairs.data(),
               batch.size() * sizeof(Pair));
    for (const auto& column : {batch.src, batch.dst, batch.src_nodes, batch.dst_nodes}) {
      std::int64_t bytes = 0;
      for (const std::string_view id : column) bytes += std::ssize(id);
      ids_in_round += std::ssize(column);
      text_in_round += bytes;
    }
  };
  std::vector<std::int64_t> run_ends;
  const auto end_run = [&] {
    ids.add(table.take_sorted());
    run_ends.push_back(num_rows);
    trimmed_resident_bytes();
  };
  // The table cannot be emptied during a round, so it keeps room for one of nothing but new ids.
  for (std::int64_t most_ids = 0, most_text = 0; source.read_round(add);) {
    build.progress("reading", source.progress());
    most_ids = std::max(most_ids, ids_in_round.exchange(0));
    most_text = std::max(most_text, text_in_round.exchange(0));
    const std::int64_t next_peak =
        IdTable::peak_bytes(table.size() + most_ids, table.text_bytes() + most_text);
    if (next_peak > build.room.bytes) end_run();
  }
  build.progress("numbering", 0);
  end_run();
  return run_ends;
}

// Writes the ids, and returns their number.
template <class Pair>
std::int64_t number_rows(EdgeSource& source, PairFile& rows, const Build& build) {
  IdRuns ids(build.room.scratch);
  const std::vector<std::int64_t> run_ends = read_rows<Pair>(source, rows.file, ids, build);
  ids.merge(build.writer, build.room.bytes);
  const std::int64_t num_nodes = build.writer.end_ids(source.is_bipartite());
  rows.keys = PairKeys(num_nodes);
  for (std::int64_t run = 0; run < std::ssize(run_ends); ++run) {
    const Buffer<NodeId> node_of = ids.nodes_of(run);
    const std::int64_t first = rows.tally.rows;
    const auto renumber_part = [&](std::int64_t begin, std::int64_t end) {
      const Buffer<Pair> pairs(end - begin);
      const std::int64_t offset = (first + begin) * sizeof(Pair);
      rows.file.read(offset, pairs.data(), pairs.size() * sizeof(Pair));
      const RowTally tally = renumber<Pair>(pairs, node_of.data(), rows.keys);
      rows.file.write(offset, pairs.data(), pairs.size() * sizeof(Pair));
      return tally;
    };
    rows.tally = parallel_reduce(run_ends[run] - first, kRowsPerTask, rows.tally, renumber_part);
  }
  return num_nodes;
}

// Writes the ids, and returns the nodes of the new graph.
template <class Pair>
NodeCounts copy_rows(const GraphStore& source, PairFile& rows, const Build& build) {
  const StoreInfo& info = source.info();
  // An edge takes up to three times as much again as a record.
  const std::int64_t bytes = std::clamp(build.room.bytes / 4, 16L, 16L << 20);
  for (std::int64_t begin = 0; begin < info.num_ids;) {
    const Ids ids = source.ids(begin, source.end_of_ids(begin, bytes));
    for (std::int64_t id = 0; id < ids.size(); ++id) build.writer.add_id(ids[id], ids.side(id));
    begin += ids.size();
  }
  build.writer.end_ids(info.is_bipartite);
  const bool joins_sides = build.pairing == Pairing::kUndirected;
  const std::int64_t first_dst = joins_sides ? info.num_ids - info.num_dst : 0;
  rows.keys = PairKeys(info.num_ids);
  const auto append = [&](const Graph& part, std::int64_t first_row) {
    const Buffer<Pair> pairs(part.num_edges());
    const RowTally tally = copy_pairs(part, first_dst + first_row, rows.keys, pairs.data());
    rows.file.write(rows.tally.rows * sizeof(Pair), pairs.data(), pairs.size() * sizeof(Pair));
    rows.tally = rows.tally + tally;
  };
  for (std::int64_t begin = 0, end = 0; begin < info.num_dst; begin = end) {
    build.progress("reading", static_cast<double>(begin) / static_cast<double>(info.num_dst));
    end = source.end_of_rows(begin, bytes);
    if (end > begin + 1) {
      append(source.rows(begin, end), begin);
      continue;
    }
    for (const std::int64_t last = source.first_edge(end); rows.tally.rows < last;) {
      const std::int64_t edge = rows.tally.rows;
      append(source.part_of_row(edge, std::min(edge + bytes / 16, last)), begin);
    }
  }
  return {joins_sides ? info.num_ids : info.num_src, first_dst + info.num_dst};
}

template <class Pair>
StoreInfo write_edges(const PairFile& rows, NodeCounts nodes, const Build& build) {
  trimmed_resident_bytes();
  build.writer.begin_edges(nodes, rows.keys, build.pairing, Pair::kIsWeighted);
  sort_pair_file<Pair>(
      rows, rows.tally.needs_mirroring(build.pairing), build.room,
      [&](std::span<const Pair> sorted) { build.writer.add_edges(sorted); }, build.progress);
  release_cached_memory();
  return build.writer.finish(rows.tally);
}

StoreInfo write_store(std::int64_t room, const fs::path& path, const StoreOptions& options,
                      const std::function<StoreInfo(PairFile&, const Build&)>& fill) {
  StoreInfo info;
  write_atomically(path, [&](const fs::path& temporary) {
    const fs::path scratch = options.scratch.empty() ? temporary.parent_path() : options.scratch;
    const File file = File::create_lasting(temporary, path.string());
    StoreWriter writer(file, scratch);
    PairFile rows{File::scratch(scratch)};
    const BuildProgress progress =
        options.progress ? options.progress : [](std::string_view, double) {};
    info = fill(rows, {writer, {room, scratch}, options.pairing, progress});
  });
  return info;
}

}  // namespace

StoreInfo build_store_in(std::int64_t room, EdgeSource& source, const fs::path& path,
                         const StoreOptions& options) {
  return write_store(room, path, options, [&](PairFile& rows, const Build& build) {
    return dispatch_pair(source.is_weighted(), [&]<class Pair>() {
      return write_edges<Pair>(rows, number_rows<Pair>(source, rows, build), build);
    });
  });
}

StoreInfo build_store_in(std::int64_t room, const GraphStore& source, const fs::path& path,
                         const StoreOptions& options) {
  return write_store(room, path, options, [&](PairFile& rows, const Build& build) {
    return dispatch_pair(source.info().is_weighted, [&]<class Pair>() {
      return write_edges<Pair>(rows, copy_rows<Pair>(source, rows, build), build);
    });
  });
}

}  // namespace nearhop
