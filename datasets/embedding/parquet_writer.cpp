// An embedding as an Arrow stream: "id", perhaps "side", and "vector", a list of fixed size.
#include <nearhop/datasets/arrow_abi.h>
#include <nearhop/datasets/embedding/formats.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>

#include <mutex>

namespace nearhop {
namespace embedding {
namespace {

// A batch becomes a row group.
constexpr std::int64_t kPartsPerBatch = 16;

struct Hook {
  std::mutex mutex;
  ParquetWriter writer;
};

Hook& hook() {
  static Hook instance;
  return instance;
}

// What one node of a schema or an array owns. The consumer may have moved children out of it.
template <class Node>
struct Contents {
  std::vector<Node> children{};
  std::vector<Node*> pointers{};
  std::string text{};
  std::vector<std::int32_t> offsets{};
  Tensor values{};
  std::vector<const void*> buffers{};

  static Contents& attach(Node& node, std::vector<Node> children) {
    auto* const own = new Contents{std::move(children)};
    for (Node& child : own->children) own->pointers.push_back(&child);
    node.n_children = std::ssize(own->pointers);
    node.children = own->pointers.data();
    node.private_data = own;
    node.release = [](Node* released) {
      const std::unique_ptr<Contents> contents(static_cast<Contents*>(released->private_data));
      for (Node& child : contents->children) {
        if (child.release != nullptr) child.release(&child);
      }
      released->release = nullptr;
    };
    return *own;
  }
};

ArrowSchema field(const char* name, std::string format, std::vector<ArrowSchema> children = {}) {
  ArrowSchema schema{};
  auto& own = Contents<ArrowSchema>::attach(schema, std::move(children));
  own.text = std::move(format);
  schema.format = own.text.c_str();
  schema.name = name;
  return schema;
}

// Nothing is null, so the first buffer is always absent.
ArrowArray array_of(std::int64_t length, std::vector<ArrowArray> children,
                    const std::function<void(Contents<ArrowArray>&)>& fill = {}) {
  ArrowArray array{};
  auto& own = Contents<ArrowArray>::attach(array, std::move(children));
  own.buffers = {nullptr};
  if (fill) fill(own);
  array.length = length;
  array.n_buffers = std::ssize(own.buffers);
  array.buffers = own.buffers.data();
  return array;
}

template <class Text>
ArrowArray strings(std::int64_t count, const Text& text_of) {
  return array_of(count, {}, [&](Contents<ArrowArray>& own) {
    own.offsets = {0};
    for (std::int64_t i = 0; i < count; ++i) {
      own.offsets.push_back(static_cast<std::int32_t>(own.text.append(text_of(i)).size()));
    }
    own.buffers.insert(own.buffers.end(), {own.offsets.data(), own.text.data()});
  });
}

struct Batches {
  const EmbeddingSource* source;
  std::int64_t begin = 0;
  std::exception_ptr failure{};

  ArrowSchema schema() const {
    std::vector<ArrowSchema> columns{field("id", "u")};
    if (source->bipartite) columns.push_back(field("side", "u"));
    columns.push_back(field("vector", fmt::format("+w:{}", source->dim), {field("item", "f")}));
    return field("", "+s", std::move(columns));
  }

  ArrowArray next() {
    check_interrupt();
    if (begin == source->rows) return {};
    const std::int64_t end =
        std::min(source->rows, begin + kPartsPerBatch * part_rows(source->dim));
    const Ids ids = source->ids(begin, end);
    const Tensor vectors = source->vectors(std::exchange(begin, end), end).contiguous();
    const std::int64_t count = ids.size();
    std::vector<ArrowArray> columns{strings(count, [&](std::int64_t i) { return ids[i]; })};
    if (source->bipartite) {
      columns.push_back(strings(count, [&](std::int64_t i) { return side_name(ids, i); }));
    }
    const ArrowArray numbers = array_of(vectors.numel(), {}, [&](Contents<ArrowArray>& own) {
      own.values = vectors;
      own.buffers.push_back(vectors.data<float>());
    });
    columns.push_back(array_of(count, {numbers}));
    return array_of(count, std::move(columns));
  }

  // No exception may pass through C.
  template <auto kMember, class Result>
  static int serve(ArrowArrayStream* stream, Result* result) {
    auto& batches = *static_cast<Batches*>(stream->private_data);
    try {
      *result = (batches.*kMember)();
      return 0;
    } catch (...) {
      batches.failure = std::current_exception();
      return EIO;
    }
  }
};

}  // namespace

ParquetWriter parquet_writer(const std::filesystem::path& path) {
  const std::scoped_lock lock(hook().mutex);
  require<FileError>(
      hook().writer != nullptr, path.string(),
      "this program cannot write Parquet; the pip-installed command can, with pyarrow");
  return hook().writer;
}

void write_parquet(const EmbeddingSource& source, const std::filesystem::path& path) {
  const ParquetWriter writer = parquet_writer(path);
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    Batches batches{&source};
    ArrowArrayStream stream{
        .get_schema = Batches::serve<&Batches::schema>,
        .get_next = Batches::serve<&Batches::next>,
        .get_last_error = [](ArrowArrayStream*) -> const char* { return nullptr; },
        .release = [](ArrowArrayStream* released) { released->release = nullptr; },
        .private_data = &batches};
    try {
      writer(&stream, temporary);
    } catch (const Error& error) {
      if (!batches.failure) fail<Error>(path.string(), "cannot write: {}", error.what());
    }
    if (batches.failure) std::rethrow_exception(batches.failure);
  });
}

}  // namespace embedding

void set_parquet_writer(ParquetWriter writer) {
  const std::scoped_lock lock(embedding::hook().mutex);
  embedding::hook().writer = std::move(writer);
}

}  // namespace nearhop
