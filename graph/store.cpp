#include <nearhop/engine/check.h>
#include <nearhop/graph/store/format.h>

#include <fstream>

namespace nearhop {
namespace {

void check_range(std::string_view where, std::int64_t begin, std::int64_t end, std::int64_t size) {
  require(begin >= 0 && begin <= end && end <= size, where,
          "expected a range within 0 to {}, found {} to {}", size, begin, end);
}

}  // namespace

struct GraphStore::State {
  explicit State(const std::filesystem::path& path)
      : file(File::open(path)), header(verify_store(file)), info(header.info()) {}

  std::int64_t offset(std::int64_t array_at, std::int64_t index) const {
    std::int64_t value = 0;
    file.read(array_at + 8 * index, &value, sizeof value);
    return value;
  }

  Tensor map(std::int64_t array_at, DType dtype, std::int64_t begin, std::int64_t end) const {
    const std::int64_t item = size_of(dtype);
    const auto pages = file.map(array_at + begin * item, (end - begin) * item);
    return Tensor::borrow(pages.get(), {{end - begin}, dtype}, {}, pages);
  }

  Graph edges(const Tensor& offsets, std::int64_t begin, std::int64_t end) const {
    const DType weight = header.weight_bytes == 8 ? DType::kFloat64 : DType::kFloat32;
    return Graph(std::make_shared<const Structure>(header.num_src, offsets,
                                                   map(header.src_at(), DType::kInt32, begin, end)),
                 info.is_weighted ? map(header.weights_at(), weight, begin, end) : Tensor());
  }

  // For `count` things that each take an offset and some items.
  std::int64_t end_within(std::int64_t array_at, std::int64_t count, std::int64_t item,
                          std::int64_t begin, std::int64_t bytes) const {
    const std::int64_t first = offset(array_at, begin);
    std::int64_t low = begin + 1;
    for (std::int64_t high = count; low < high;) {
      const std::int64_t middle = (low + high + 1) / 2;
      if (8 * (middle - begin + 1) + item * (offset(array_at, middle) - first) <= bytes) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

  File file;
  StoreHeader header;
  StoreInfo info;
};

GraphStore::GraphStore(const std::filesystem::path& path)
    : state_(std::make_shared<const State>(path)) {}

const StoreInfo& GraphStore::info() const { return state_->info; }

Graph GraphStore::graph() const {
  const StoreHeader& header = state_->header;
  return state_->edges(state_->map(header.row_offsets_at(), DType::kInt64, 0, header.num_dst + 1),
                       0, header.num_edges);
}

Graph GraphStore::rows(std::int64_t begin, std::int64_t end) const {
  check_range("GraphStore::rows", begin, end, info().num_dst);
  Tensor offsets = Tensor::empty({{end - begin + 1}, DType::kInt64});
  const std::span values(offsets.mutable_data<std::int64_t>(), offsets.numel());
  state_->file.read(state_->header.row_offsets_at() + 8 * begin, values.data(),
                    8 * offsets.numel());
  const std::int64_t first = values.front();
  for (std::int64_t& value : values) value -= first;
  return state_->edges(offsets, first, first + values.back());
}

Graph GraphStore::part_of_row(std::int64_t first_edge, std::int64_t end_edge) const {
  check_range("GraphStore::part_of_row", first_edge, end_edge, info().num_edges);
  Graph part =
      state_->edges(Tensor::of<std::int64_t>({0, end_edge - first_edge}), first_edge, end_edge);
  require(std::ranges::is_sorted(CsrView(part.structure()).row(0)), "GraphStore::part_of_row",
          "edges {} to {} are not of one row", first_edge, end_edge);
  return part;
}

std::int64_t GraphStore::first_edge(std::int64_t row) const {
  check_range("GraphStore::first_edge", 0, row, info().num_dst);
  return state_->offset(state_->header.row_offsets_at(), row);
}

std::int64_t GraphStore::end_of_rows(std::int64_t begin, std::int64_t bytes) const {
  const StoreHeader& header = state_->header;
  check_range("GraphStore::end_of_rows", begin, begin + 1, header.num_dst);
  return state_->end_within(header.row_offsets_at(), header.num_dst, 4 + header.weight_bytes, begin,
                            bytes);
}

Ids GraphStore::ids() const { return ids(0, info().num_ids); }

Ids GraphStore::ids(std::int64_t begin, std::int64_t end) const {
  const StoreHeader& header = state_->header;
  check_range("GraphStore::ids", begin, end, header.num_ids);
  const auto offset_pages =
      state_->file.map(header.id_offsets_at() + 8 * begin, 8 * (end - begin + 1));
  const std::span offsets(static_cast<const std::int64_t*>(offset_pages.get()), end - begin + 1);
  // A byte more, which always exists, so that even empty text has an address.
  const auto text_pages = state_->file.map(StoreHeader::id_text_at() + offsets.front(),
                                           offsets.back() - offsets.front() + 1);
  std::optional<std::int64_t> first_target;
  if (info().is_bipartite) first_target = std::clamp(header.num_source_ids, begin, end) - begin;
  return {offsets, static_cast<const char*>(text_pages.get()) - offsets.front(), first_target,
          std::make_shared<std::array<std::shared_ptr<const void>, 2>>(
              std::array{offset_pages, text_pages})};
}

std::int64_t GraphStore::end_of_ids(std::int64_t begin, std::int64_t bytes) const {
  const StoreHeader& header = state_->header;
  check_range("GraphStore::end_of_ids", begin, begin + 1, header.num_ids);
  return state_->end_within(header.id_offsets_at(), header.num_ids, 1, begin, bytes);
}

bool is_graph_store(const std::filesystem::path& path) {
  std::error_code ignored;
  std::array<char, 8> magic{};
  return std::filesystem::is_regular_file(path, ignored) &&
         std::ifstream(path, std::ios::binary).read(magic.data(), magic.size()) &&
         magic == kStoreMagic;
}

}  // namespace nearhop
