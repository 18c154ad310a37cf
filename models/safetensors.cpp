// A file is 8 bytes that give the header's length, the header in JSON, and the tensors' bytes.
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/models/safetensors.h>
#include <zlib.h>

#include <bit>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

namespace nearhop {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

constexpr const char* kMetadata = "__metadata__";
constexpr const char* kChecksum = "nearhop.crc32";
constexpr std::uint64_t kLengthBytes = 8;
constexpr std::uint64_t kLongestHeader = 100'000'000;  // the format's own limit
// In the order of DType.
constexpr std::array<std::string_view, 8> kTypeNames{"BOOL", "I32", "I64", "F16",
                                                     "BF16", "F32", "F64", "I8"};

std::string_view type_name(DType dtype) {
  require(!is_complex(dtype), "safetensors", "a {} tensor cannot be saved", dtype);
  return kTypeNames.at(static_cast<std::size_t>(dtype));
}

std::uint64_t byte_count(const TensorSpec& spec) {
  return static_cast<std::uint64_t>(spec.shape.numel()) * size_of(spec.dtype);
}

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.matrix().data), byte_count(tensor.spec())};
}

uLong crc_of(std::string_view bytes, uLong before = 0) {
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// The same, with the pieces of a large tensor on all threads.
uLong parallel_crc_of(std::string_view bytes, uLong before) {
  constexpr std::int64_t kPieceBytes = 1 << 18;
  using Piece = std::pair<uLong, z_off_t>;
  const auto of_piece = [&](std::int64_t begin, std::int64_t end) {
    return Piece(crc_of(bytes.substr(begin, end - begin)), end - begin);
  };
  const auto append = [](Piece all, Piece next) {
    return Piece(crc32_combine(all.first, next.first, next.second), all.second + next.second);
  };
  return parallel_reduce(std::ssize(bytes), kPieceBytes, Piece(before, 0), of_piece, append).first;
}

// Of the contents and not of the file's bytes, so that it survives another writer's layout. The
// tensors are in order of name.
std::string checksum(const TensorFile& file) {
  uLong crc = 0;
  const auto add = [&](std::string_view bytes) {
    const std::uint64_t size = bytes.size();
    crc = parallel_crc_of(bytes, crc_of({reinterpret_cast<const char*>(&size), sizeof size}, crc));
  };
  for (const auto& [key, text] : file.metadata) {
    add(key);
    add(text);
  }
  for (const auto& [name, tensor] : file.tensors) {
    add(name);
    add(type_name(tensor.dtype()));
    add(fmt::format("{}", fmt::join(tensor.shape().extents(), ",")));
    add(bytes_of(tensor));
  }
  return fmt::format("{:08x}", crc);
}

// Padded so that the tensors are aligned.
std::string header_of(const TensorFile& file, const std::string& crc) {
  Json header;
  header[kMetadata] = file.metadata;
  header[kMetadata][kChecksum] = crc;
  std::uint64_t begin = 0;
  for (const auto& [name, tensor] : file.tensors) {
    require(!header.contains(name), "write_safetensors", "the name '{}' is taken", name);
    const std::uint64_t end = begin + byte_count(tensor.spec());
    const auto extents = tensor.shape().extents();
    Json& entry = header[name];
    entry["dtype"] = std::string(type_name(tensor.dtype()));
    entry["shape"] = std::vector(extents.begin(), extents.end());
    entry["data_offsets"] = std::vector{std::exchange(begin, end), end};
  }
  try {
    std::string text = header.dump();
    text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');
    require(text.size() <= kLongestHeader, "write_safetensors",
            "the header may have {} bytes, found {}", kLongestHeader, text.size());
    return text;
  } catch (const Json::type_error&) {
    fail("write_safetensors", "names and metadata must be UTF-8");
  }
}

struct Entry {
  std::string name;
  TensorSpec spec;
  std::pair<std::uint64_t, std::uint64_t> range;
};

std::vector<std::int64_t> counts_in(const std::string& name, const Json& entry, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<std::int64_t>(value.get<std::uint64_t>());
  };
  const auto found = entry.find(key);
  require(found != entry.end() && found->is_array() &&
              std::all_of(found->begin(), found->end(), is_count),
          name, "its {} must be a list of counts", key);
  return found->get<std::vector<std::int64_t>>();
}

Shape shape_in(const std::string& name, const Json& entry) {
  try {
    return Shape(counts_in(name, entry, "shape"));
  } catch (const OutOfMemory& fault) {
    fail(name, "{}", fault.what());
  }
}

Entry parse_entry(const std::string& name, const Json& entry) {
  const auto type = entry.find("dtype");
  require(type != entry.end() && type->is_string(), name, "it has no dtype");
  const TensorSpec spec{shape_in(name, entry),
                        parse_enum<DType>(name, kTypeNames, type->get_ref<const std::string&>())};
  const std::vector<std::int64_t> range = counts_in(name, entry, "data_offsets");
  require(range.size() == 2 && std::cmp_equal(range[1] - range[0], byte_count(spec)), name,
          "its data_offsets do not span the {} bytes of {}", byte_count(spec), spec);
  return {name, spec, {range[0], range[1]}};
}

// In the order of their bytes, which must fill the `size` after the header exactly.
std::vector<Entry> parse_header(const std::string& text, std::uint64_t size, TensorFile& file) {
  const Json header = Json::parse(text, nullptr, false);
  // The parser would stop at a zero.
  require(header.is_object() && text.find('\0') == std::string::npos, "header",
          "it is not a JSON object");
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    require(item.value().is_object(), item.key(), "it is not a JSON object");
    if (item.key() != kMetadata) {
      entries.push_back(parse_entry(item.key(), item.value()));
      continue;
    }
    for (const auto& note : item.value().items()) {
      require(note.value().is_string(), note.key(), "metadata must be text");
      file.metadata[note.key()] = note.value().get<std::string>();
    }
  }
  std::ranges::sort(entries, {}, &Entry::range);
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    require(entry.range.first == end, entry.name, "it must begin at byte {}, found {}", end,
            entry.range.first);
    end = entry.range.second;
  }
  require(end == size, "tensors", "expected {} bytes, found {}", end, size);
  return entries;
}

TensorFile read_contents(std::istream& in, std::uint64_t size) {
  const auto read = [&](void* into, std::uint64_t count) {
    in.read(static_cast<char*>(into), static_cast<std::streamsize>(count));
    require(in.good(), "file", "it ends too soon");
  };
  std::uint64_t length = 0;
  read(&length, kLengthBytes);
  require(length <= std::min(size - kLengthBytes, kLongestHeader), "header",
          "it claims {} bytes of a file of {}", length, size);
  std::string header(length, ' ');
  read(header.data(), length);

  TensorFile file;
  for (Entry& entry : parse_header(header, size - kLengthBytes - length, file)) {
    Tensor tensor = Tensor::empty(entry.spec);
    read(tensor.mutable_matrix().data, byte_count(entry.spec));
    require(entry.spec.dtype != DType::kBool ||
                bytes_of(tensor).find_first_not_of("\0\1", 0, 2) == std::string_view::npos,
            entry.name, "a bool must be 0 or 1");
    file.tensors.push_back({std::move(entry.name), std::move(tensor)});
  }
  std::ranges::sort(file.tensors, {}, &NamedTensor::name);
  if (const auto stored = file.metadata.extract(kChecksum); !stored.empty()) {
    const std::string found = checksum(file);
    require(found == stored.mapped(), "checksum", "expected {}, found {}", stored.mapped(), found);
    file.is_verified = true;
  }
  return file;
}

}  // namespace

const Tensor& TensorFile::tensor(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  require<FileError>(found != tensors.end(), path.string(), "it has no tensor '{}'", name);
  return found->tensor;
}

const std::string& TensorFile::text(const std::string& name) const {
  const auto found = metadata.find(name);
  require<FileError>(found != metadata.end(), path.string(), "its metadata has no '{}'", name);
  return found->second;
}

void write_safetensors(const TensorFile& file, const std::filesystem::path& path) {
  TensorFile flat{.metadata = file.metadata};
  flat.metadata.erase(kChecksum);
  for (const auto& [name, tensor] : file.tensors) {
    require(tensor.defined(), "write_safetensors", "{} is undefined", name);
    flat.tensors.push_back({name, tensor.detach().to(Device{}).contiguous()});
  }
  std::ranges::sort(flat.tensors, {}, &NamedTensor::name);
  const std::string crc = checksum(flat);
  // With the widest types first, each tensor is aligned for readers that map the file.
  std::ranges::stable_sort(flat.tensors, std::greater(),
                           [](const NamedTensor& named) { return size_of(named.tensor.dtype()); });
  const std::string header = header_of(flat, crc);
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(std::uint64_t{header.size()});
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    std::ofstream out(temporary, std::ios::binary);
    out << std::string_view(length.data(), length.size()) << header;
    for (const NamedTensor& named : flat.tensors) out << bytes_of(named.tensor);
    out.close();
    require<Error>(out.good(), path.string(), "cannot write: {}",
                   std::generic_category().message(errno));
  });
}

TensorFile read_safetensors(const std::filesystem::path& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  require<FileError>(!error, path.string(), "cannot read: {}", error.message());
  std::ifstream in(path, std::ios::binary);
  require<FileError>(in.good(), path.string(), "cannot read: {}",
                     std::generic_category().message(errno));
  try {
    TensorFile file = read_contents(in, size);
    file.path = path;
    return file;
  } catch (const InvalidArgument& fault) {
    fail<FileError>(path.string(), "damaged, or not a safetensors file: {}", fault.what());
  }
}

}  // namespace nearhop
