#include <nearhop/datasets/input.h>
#include <nearhop/datasets/table/arrow_stream.h>
#include <nearhop/engine/check.h>

#include <mutex>

namespace nearhop {
namespace table {
namespace {

struct ParquetHook {
  std::mutex mutex;
  ParquetReader reader;
};

ParquetHook& parquet_hook() {
  static ParquetHook hook;
  return hook;
}

// One of the interface's structs, which is released once.
template <class Struct>
struct Owned : Struct {
  Owned() : Struct{} {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (this->release != nullptr) this->release(this);
  }
};

}  // namespace

ArrowStream::ArrowStream(ArrowArrayStream& stream, std::string name)
    : name_(std::move(name)), stream_(std::make_shared<Owned<ArrowArrayStream>>()) {
  *stream_ = std::exchange(stream, {});
  require(stream_->release != nullptr, name_, "its stream was read already");
  const auto type = std::make_shared<Owned<ArrowSchema>>();
  check(stream_->get_schema(stream_.get(), type.get()));
  require<FileError>(std::string_view(type->format) == "+s", name_,
                     "expected a table of columns, found a single array");
  type_ = type;
}

ArrowStream ArrowStream::of_parquet(const std::filesystem::path& path) {
  const ParquetReader reader = [] {
    const std::scoped_lock lock(parquet_hook().mutex);
    return parquet_hook().reader;
  }();
  require<FileError>(
      reader != nullptr, path.string(),
      "this program cannot read Parquet; the pip-installed command can, with pyarrow");
  Owned<ArrowArrayStream> stream;
  reader(path, &stream);
  return {stream, path.string()};
}

std::shared_ptr<const ArrowArray> ArrowStream::next() {
  while (true) {
    auto batch = std::make_shared<Owned<ArrowArray>>();
    check(stream_->get_next(stream_.get(), batch.get()));
    if (batch->release == nullptr) return nullptr;
    require<FileError>(batch->n_children == type_->n_children, name_,
                       "a batch has {} columns, but the schema has {}", batch->n_children,
                       type_->n_children);
    if (batch->length > 0) return batch;
  }
}

void ArrowStream::check(int status) const {
  if (status == 0) return;
  const char* const cause = stream_->get_last_error(stream_.get());
  const std::string text = cause != nullptr ? cause : std::generic_category().message(status);
  // pyarrow adds a traceback.
  fail<FileError>(name_, "cannot read it ({})",
                  text.substr(0, std::min(text.find('\n'), text.find(". Detail: "))));
}

}  // namespace table

void set_parquet_reader(ParquetReader reader) {
  const std::scoped_lock lock(table::parquet_hook().mutex);
  table::parquet_hook().reader = std::move(reader);
}

}  // namespace nearhop
