#include <nearhop/datasets/ingest/id_runs.h>

#include <algorithm>

namespace nearhop {
namespace {

// Comes before each id's text. `length_and_side` sorts as the ids do.
struct Prefix {
  std::uint32_t number;
  std::uint32_t length_and_side;

  static constexpr std::uint32_t kTarget = 1U << 16U;
  std::int64_t length() const { return length_and_side % kTarget; }
  Side side() const { return length_and_side >= kTarget ? Side::kTarget : Side::kSource; }
};

struct Assignment {
  std::uint32_t number;
  NodeId node;
};

struct RunCursor {
  FileReader in;
  FileWriter out;
  Prefix prefix{};
  std::string text{};

  bool advance() {
    if (in.at_end()) return false;
    prefix = in.get<Prefix>();
    text.resize(prefix.length());
    in.read(text.data(), prefix.length());
    return true;
  }
};

bool comes_later(const RunCursor* a, const RunCursor* b) {
  const std::uint32_t first = a->prefix.length_and_side;
  const std::uint32_t second = b->prefix.length_and_side;
  return first != second ? first > second : a->text > b->text;
}

}  // namespace

void IdRuns::add(const SortedIds& ids) {
  const Run last = runs_.empty() ? Run() : runs_.back();
  FileWriter out(text_, last.text_end);
  for (std::int64_t rank = 0; rank < ids.size(); ++rank) {
    const StoredId id = ids[rank];
    const std::uint32_t side = rank < ids.num_sources() ? 0 : Prefix::kTarget;
    out.put(Prefix{id.number(), static_cast<std::uint32_t>(id.text().size()) + side});
    out.write(id.text().data(), std::ssize(id.text()));
  }
  out.flush();
  runs_.push_back({last.text_end, out.offset(), last.nodes_end,
                   last.nodes_end + ids.size() * std::int64_t{sizeof(Assignment)},
                   ids.number_limit()});
}

void IdRuns::merge(StoreWriter& writer, std::int64_t room) {
  const std::int64_t buffer_bytes =
      std::clamp(room / (4 * std::ssize(runs_) + 1), 64L, kFileBufferBytes);
  std::vector<RunCursor> cursors;
  cursors.reserve(runs_.size());
  std::vector<RunCursor*> heap;
  for (const Run& run : runs_) {
    cursors.push_back({FileReader(text_, run.text_begin, run.text_end, buffer_bytes),
                       FileWriter(nodes_, run.nodes_begin, buffer_bytes)});
    if (cursors.back().advance()) heap.push_back(&cursors.back());
  }
  std::ranges::make_heap(heap, comes_later);
  std::uint32_t last_length_and_side = 0;
  std::string last_text;
  for (NodeId node = 0; !heap.empty();) {
    std::ranges::pop_heap(heap, comes_later);
    RunCursor& run = *heap.back();
    if (run.prefix.length_and_side != last_length_and_side || run.text != last_text) {
      node = writer.add_id(run.text, run.prefix.side());
      last_length_and_side = run.prefix.length_and_side;
      last_text.swap(run.text);
    }
    run.out.put(Assignment{run.prefix.number, node});
    if (run.advance()) {
      std::ranges::push_heap(heap, comes_later);
    } else {
      run.out.flush();
      heap.pop_back();
    }
  }
  text_.resize(0);
}

Buffer<NodeId> IdRuns::nodes_of(std::int64_t run) const {
  Buffer<NodeId> node_of(runs_[run].number_limit);
  for (FileReader in(nodes_, runs_[run].nodes_begin, runs_[run].nodes_end); !in.at_end();) {
    const auto [number, node] = in.get<Assignment>();
    node_of[number] = node;
  }
  return node_of;
}

}  // namespace nearhop
