#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/store/writer.h>

namespace nearhop {
namespace {

std::int64_t count_loops(const CsrView& csr) {
  return parallel_reduce(csr.num_dst, grain_for(8), 0L, [&](std::int64_t begin, std::int64_t end) {
    std::int64_t loops = 0;
    for (std::int64_t row = begin; row < end; ++row) {
      loops += std::ssize(std::ranges::equal_range(csr.row(row), row));
    }
    return loops;
  });
}

Ids numbers_of(const Graph& graph) {
  const Ids sources = Ids::numbered(graph.num_src());
  return graph.is_square() ? sources : Ids::bipartite(sources, Ids::numbered(graph.num_dst()));
}

}  // namespace

StoreWriter::StoreWriter(const File& file, const std::filesystem::path& scratch)
    : file_(file),
      waiting_(File::scratch(scratch)),
      to_waiting_(waiting_),
      to_file_(file, StoreHeader::id_text_at()),
      to_row_offsets_(file) {
  to_waiting_.put(header_.id_bytes);
}

NodeId StoreWriter::add_id(std::string_view id, Side side) {
  require(header_.num_ids < kMaxNodes, file_.name(), "a graph has at most {} nodes", kMaxNodes);
  if (!id.empty()) to_file_.write(id.data(), std::ssize(id));
  header_.id_bytes += std::ssize(id);
  to_waiting_.put(header_.id_bytes);
  if (side == Side::kSource) ++header_.num_source_ids;
  return static_cast<NodeId>(header_.num_ids++);
}

std::int64_t StoreWriter::end_ids(bool is_bipartite) {
  header_.is_bipartite = is_bipartite ? 1 : 0;
  to_file_.flush();
  to_waiting_.flush();
  file_.copy_from(waiting_, header_.id_offsets_at());
  waiting_.resize(0);
  return header_.num_ids;
}

StoreInfo StoreWriter::finish(const Graph& graph, Pairing pairing, const EdgeCounts& counts) {
  const CsrView csr(graph.structure());
  const Tensor& weight = graph.csr_weight();
  header_.num_src = csr.num_src;
  header_.num_dst = csr.num_dst;
  header_.num_edges = csr.num_edges;
  header_.pairing = static_cast<int>(pairing);
  header_.weight_bytes = weight.defined() ? size_of(weight.dtype()) : 0;
  file_.write(header_.row_offsets_at(), csr.offsets, 8 * (csr.num_dst + 1));
  file_.write(header_.src_at(), csr.src, 4 * csr.num_edges);
  file_.write(header_.weights_at(), weight.matrix().data, header_.weight_bytes * csr.num_edges);
  return seal(counts);
}

void StoreWriter::begin_edges(NodeCounts nodes, PairKeys keys, Pairing pairing, bool is_weighted) {
  header_.num_src = nodes.num_src;
  header_.num_dst = nodes.num_dst;
  header_.pairing = static_cast<int>(pairing);
  header_.weight_bytes = is_weighted ? sizeof(float) : 0;
  keys_ = keys;
  to_waiting_ = FileWriter(waiting_);
  to_file_ = FileWriter(file_, header_.src_at());
  to_row_offsets_ = FileWriter(file_, header_.row_offsets_at());
}

template <class Pair>
void StoreWriter::add_edges(std::span<const Pair> sorted) {
  const bool merges = header_.pairing != static_cast<int>(Pairing::kAsGiven);
  for (const Pair pair : sorted) {
    if (merges && pair.key() == last_key_) {
      last_total_ += pair.weight();
      continue;
    }
    if (Pair::kIsWeighted && header_.num_edges > 0) {
      to_waiting_.put(pair_weight(last_total_, last_key_, keys_));
    }
    last_key_ = pair.key();
    last_total_ = pair.weight();
    const std::uint32_t src = keys_.src(pair.key());
    const std::uint32_t dst = keys_.dst(pair.key());
    for (; rows_begun_ <= dst; ++rows_begun_) to_row_offsets_.put(header_.num_edges);
    header_.self_loops += src == dst ? 1 : 0;
    ++header_.num_edges;
    to_file_.put(src);
  }
}

template void StoreWriter::add_edges(std::span<const PlainPair>);
template void StoreWriter::add_edges(std::span<const WeightedPair>);

StoreInfo StoreWriter::finish(const RowTally& tally) {
  if (header_.weight_bytes > 0 && header_.num_edges > 0) {
    to_waiting_.put(pair_weight(last_total_, last_key_, keys_));
  }
  for (; rows_begun_ <= header_.num_dst; ++rows_begun_) to_row_offsets_.put(header_.num_edges);
  for (FileWriter* const writer : {&to_waiting_, &to_file_, &to_row_offsets_}) writer->flush();
  file_.copy_from(waiting_, header_.weights_at());
  return seal(
      tally.counts(static_cast<Pairing>(header_.pairing), header_.num_edges, header_.self_loops));
}

StoreInfo StoreWriter::seal(const EdgeCounts& counts) {
  header_.rows = counts.rows;
  header_.merged_rows = counts.merged_rows;
  header_.self_loops = counts.self_loops;
  header_.lists_both_directions = counts.lists_both_directions ? 1 : 0;
  file_.resize(header_.file_bytes());
  file_.write(0, &header_, sizeof header_);
  header_.checksum = store_checksum(file_);
  file_.write(0, &header_, sizeof header_);
  return header_.info();
}

StoreInfo save_graph(const Graph& graph, const std::filesystem::path& path, const Ids& ids) {
  const Ids names = ids.empty() ? numbers_of(graph) : ids;
  require(can_name(names.size(), {graph.num_src(), graph.num_dst()}), "save_graph",
          "{} ids cannot name {} sources and {} destinations", names.size(), graph.num_src(),
          graph.num_dst());
  const Graph on_cpu = graph.to(Device());
  const EdgeCounts counts{.rows = on_cpu.num_edges(),
                          .self_loops = count_loops(CsrView(on_cpu.structure()))};
  return save_paired({on_cpu, counts}, Pairing::kAsGiven, names, path);
}

StoreInfo save_paired(const PairedGraph& paired, Pairing pairing, const Ids& names,
                      const std::filesystem::path& path) {
  StoreInfo info;
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    const File file = File::create_lasting(temporary, path.string());
    StoreWriter writer(file, temporary.parent_path());
    for (std::int64_t node = 0; node < names.size(); ++node) {
      writer.add_id(names[node], names.side(node));
    }
    writer.end_ids(names.is_bipartite());
    info = writer.finish(paired.graph, pairing, paired.counts);
  });
  return info;
}

}  // namespace nearhop
