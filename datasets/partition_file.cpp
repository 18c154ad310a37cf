#include <nearhop/datasets/number_rows.h>
#include <nearhop/datasets/partition_file.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>

#include <array>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

constexpr std::array<char, 8> kPartitionMagic{'\x89', 'N', 'H', 'P', 'A', 'R', 'T', '\n'};
constexpr std::uint32_t kPartitionVersion = 1;

struct PartitionHeader {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::int32_t num_parts;
  std::int64_t num_nodes;
  std::int64_t num_edges;
  std::uint64_t fingerprint;
  std::uint64_t checksum;
};
constexpr std::int64_t kHeaderBytes = 48;
static_assert(sizeof(PartitionHeader) == kHeaderBytes);

bool is_valid(const Partition& partition) {
  const std::int64_t count = partition.order.numel();
  const auto* const part_of = partition.part_of.data<std::int32_t>();
  std::vector<bool> seen(count);
  for (const NodeId node : std::span(partition.order.data<NodeId>(), count)) {
    if (node < 0 || node >= count || seen[node]) return false;
    if (part_of[node] < 0 || part_of[node] >= partition.num_parts) return false;
    seen[node] = true;
  }
  return partition.num_parts >= 1 && partition.num_parts <= kMaxParts;
}

Partition read_own(const File& file, const RowBlocks& graph) {
  const std::string& name = file.name();
  PartitionHeader header{};
  require<FileError>(file.size() >= kHeaderBytes, name, "the partition is cut short");
  file.read(0, &header, kHeaderBytes);
  require<FileError>(header.version == kPartitionVersion, name,
                     "the partition has format version {}, and this program reads {}",
                     header.version, kPartitionVersion);
  require<FileError>(header.num_nodes == graph.num_nodes() &&
                         header.num_edges == graph.num_edges() &&
                         header.fingerprint == graph.fingerprint(),
                     name,
                     "the partition is of another graph ({} nodes and {} edges; this has {} and "
                     "{}); remove it, or make it again",
                     header.num_nodes, header.num_edges, graph.num_nodes(), graph.num_edges());
  const TensorSpec spec{{graph.num_nodes()}, DType::kInt32};
  const std::int64_t bytes = graph.num_nodes() * std::int64_t{sizeof(NodeId)};
  require<FileError>(file.size() == kHeaderBytes + 2 * bytes, name,
                     "the partition is damaged: expected {} bytes, found {}",
                     kHeaderBytes + 2 * bytes, file.size());
  Partition partition{header.num_parts, Tensor::empty(spec), Tensor::empty(spec)};
  file.read(kHeaderBytes, partition.part_of.mutable_matrix().data, bytes);
  file.read(kHeaderBytes + bytes, partition.order.mutable_matrix().data, bytes);
  require<FileError>(partition.checksum() == header.checksum && is_valid(partition), name,
                     "the partition is damaged: it does not match its checksum");
  return partition;
}

Partition read_list(const fs::path& path, const RowBlocks& graph) {
  const RowCount expected{graph.num_nodes(), "nodes in the graph"};
  NumberRows rows{LineReader(path)};
  std::vector<std::int32_t> part_of;
  int num_parts = 1;
  while (std::ssize(part_of) <= expected.count && rows.next(1)) {
    part_of.push_back(static_cast<int>(rows.whole(0, "a part number", 0, kMaxParts - 1)));
    num_parts = std::max(num_parts, part_of.back() + 1);
  }
  expected.check(rows.lines(), std::ssize(part_of));
  return {num_parts, Tensor::of(part_of), partition_graph(graph, 1).order};
}

}  // namespace

void save_partition(const Partition& partition, const RowBlocks& graph, const fs::path& path) {
  partition.check_fits(graph);
  const PartitionHeader header{kPartitionMagic,     kPartitionVersion, partition.num_parts,
                               graph.num_nodes(),   graph.num_edges(), graph.fingerprint(),
                               partition.checksum()};
  const std::int64_t bytes = graph.num_nodes() * std::int64_t{sizeof(NodeId)};
  write_atomically(path, [&](const fs::path& temporary) {
    const File file = File::create(temporary, path.string());
    file.write(0, &header, kHeaderBytes);
    file.write(kHeaderBytes, partition.part_of.matrix().data, bytes);
    file.write(kHeaderBytes + bytes, partition.order.matrix().data, bytes);
  });
}

Partition load_partition(const fs::path& path, const RowBlocks& graph, int num_parts) {
  const File file = File::open(path);
  std::array<char, 8> magic{};
  file.read(0, magic.data(), std::min(file.size(), std::ssize(magic)));
  Partition partition = magic == kPartitionMagic ? read_own(file, graph) : read_list(path, graph);
  // A list cannot show that its last parts are empty.
  if (magic != kPartitionMagic) partition.num_parts = std::max(partition.num_parts, num_parts);
  require<FileError>(partition.num_parts == num_parts, path.string(),
                     "the partition has {} parts, but there are {} ranks", partition.num_parts,
                     num_parts);
  return partition;
}

}  // namespace nearhop
