// A partition on disk: our own checksummed file, or another partitioner's list of part numbers.
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/file.h>
#include <nearhop/graph/parts/partition.h>

#include <array>
#include <charconv>
#include <fstream>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

constexpr std::array<char, 8> kMagic{'\x89', 'N', 'H', 'P', 'A', 'R', 'T', '\n'};
constexpr std::uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::int32_t num_parts;
  std::int64_t num_nodes;
  std::int64_t num_edges;
  std::uint64_t fingerprint;
  std::uint64_t checksum;
};
constexpr std::int64_t kHeaderBytes = 48;
static_assert(sizeof(Header) == kHeaderBytes);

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
  Header header{};
  require<FileError>(file.size() >= kHeaderBytes, name, "the partition is cut short");
  file.read(0, &header, kHeaderBytes);
  require<FileError>(header.version == kVersion, name,
                     "the partition has format version {}, and this program reads {}",
                     header.version, kVersion);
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
  std::ifstream text(path);
  std::vector<std::int32_t> part_of;
  int num_parts = 1;
  // A line that does not fit is no number, and ends the reading.
  for (std::array<char, 32> line{}; text.peek() != EOF;) {
    const bool is_read = !text.getline(line.data(), line.size()).fail();
    std::string_view digits(line.data());
    if (digits.ends_with('\r')) digits.remove_suffix(1);
    int part = -1;
    const bool is_number = std::from_chars(digits.begin(), digits.end(), part).ptr == digits.end();
    if (!is_read || !is_number || part < 0 || part >= kMaxParts) {
      fail<FileError>(fmt::format("{}:{}", path.string(), part_of.size() + 1),
                      "expected a partition file, or one part number from 0 to {} on each line",
                      kMaxParts - 1);
    }
    part_of.push_back(part);
    num_parts = std::max(num_parts, part + 1);
    if (std::ssize(part_of) > graph.num_nodes()) break;
  }
  require<FileError>(
      std::ssize(part_of) == graph.num_nodes(), path.string(),
      "expected a line for each of the graph's {} nodes, found {}", graph.num_nodes(),
      std::ssize(part_of) > graph.num_nodes() ? "more" : std::to_string(part_of.size()));
  return {num_parts, Tensor::of(part_of), partition_graph(graph, 1).order};
}

}  // namespace

void save_partition(const Partition& partition, const RowBlocks& graph, const fs::path& path) {
  partition.check_fits(graph);
  const Header header{kMagic,
                      kVersion,
                      partition.num_parts,
                      graph.num_nodes(),
                      graph.num_edges(),
                      graph.fingerprint(),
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
  Partition partition = magic == kMagic ? read_own(file, graph) : read_list(path, graph);
  // A list cannot show that its last parts are empty.
  if (magic != kMagic) partition.num_parts = std::max(partition.num_parts, num_parts);
  require<FileError>(partition.num_parts == num_parts, path.string(),
                     "the partition has {} parts, but there are {} ranks", partition.num_parts,
                     num_parts);
  return partition;
}

}  // namespace nearhop
