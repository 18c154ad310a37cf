#include <nearhop/datasets/byte_stream.h>
#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/input_listing.h>
#include <nearhop/datasets/text.h>
#include <nearhop/graph/store/format.h>

#include <array>

namespace nearhop {
namespace {

namespace fs = std::filesystem;

// Hadoop and Spark begin the names of their marks and unfinished parts with an underscore.
void list_folder(const fs::path& folder, int depth, InputListing& listing) try {
  constexpr int kMaxDepth = 16;
  require<FileError>(depth < kMaxDepth, folder.string(), "folders may be at most {} deep",
                     kMaxDepth);
  InputPaths entries{fs::directory_iterator(folder), fs::directory_iterator()};
  std::ranges::sort(entries);
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename().string();
    if (name.starts_with('.') || name.ends_with(".crc") || name == "_SUCCESS") continue;
    if (name.starts_with('_')) {
      listing.passed_over.push_back(entry);
    } else if (fs::is_directory(entry)) {
      list_folder(entry, depth + 1, listing);
    } else {
      require<FileError>(fs::is_regular_file(entry), entry.string(), "it is not a regular file");
      listing.files.push_back(entry);
    }
  }
} catch (const fs::filesystem_error& error) {
  fail<FileError>(folder.string(), "cannot list it: {}", error.code().message());
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return path != "-" && fs::is_directory(path, ignored);
}

InputFormat format_of(const fs::path& path) {
  if (is_folder(path))
    return Folder(path).prefix_of(kOgbMark) ? InputFormat::kOgb : InputFormat::kTable;
  // A pipe can be read only once.
  std::error_code ignored;
  if (path == "-" || !fs::is_regular_file(path, ignored)) return InputFormat::kTable;
  const std::string mark = first_bytes(path);
  if (std::ranges::equal(mark, kStoreMagic)) return InputFormat::kGraphStore;
  if (path.extension() == ".npz") return InputFormat::kNpz;
  if (mark.starts_with(kZipMark)) {
    const Folder archive(path);
    if (!archive.ending_in(".npy").empty()) return InputFormat::kNpz;
    return archive.prefix_of(kOgbMark) ? InputFormat::kOgb : InputFormat::kTable;
  }
  if (mark.starts_with(kParquetMark)) return InputFormat::kTable;
  std::string start(256, '\0');
  start.resize(read_fully(text_of(std::make_shared<StoredFile>(path)), start.data(), 256));
  // Without its banner, a matrix's size would pass for an edge.
  const std::string name = lower_case(path.filename().string());
  return is_matrix_market(start) || name.ends_with(".mtx") || name.ends_with(".mtx.gz")
             ? InputFormat::kMatrixMarket
             : InputFormat::kTable;
}

}  // namespace

std::string to_string(InputFormat format) {
  constexpr std::array kNames{"table", "Matrix Market", "npz", "OGB", "graph store"};
  return kNames.at(static_cast<int>(format));
}

InputFormat input_format(const InputPaths& paths) {
  if (paths.size() == 1) return format_of(paths[0]);
  for (const fs::path& path : paths) {
    const InputFormat format = format_of(path);
    require<FileError>(format == InputFormat::kTable, path.string(),
                       "only tables can be read with other paths; give this {} input alone",
                       to_string(format));
  }
  return InputFormat::kTable;
}

InputListing list_input(const InputPaths& paths) {
  require(!paths.empty(), "input", "expected at least one path");
  require(std::ranges::count(paths, "-") <= 1, "input", "standard input can be read only once");
  InputListing listing;
  for (const fs::path& path : paths) {
    if (!is_folder(path)) {
      // Before hours go into the files ahead of it.
      std::error_code error;
      const bool exists = path == "-" || fs::exists(fs::status(path, error));
      require<FileError>(exists, path.string(), "cannot open: {}", error.message());
      listing.files.push_back(path);
      continue;
    }
    const std::size_t before = listing.files.size();
    list_folder(path, 0, listing);
    require<FileError>(listing.files.size() > before, path.string(), "it holds no files to read");
  }
  return listing;
}

InputPaths input_files(const InputPaths& paths) { return list_input(paths).files; }

InputFile describe_file(const fs::path& path) {
  StoredFile file(path);
  const Buffer<char> block(kFileBufferBytes);
  while (file.read_some(block.data(), block.size()) > 0) {
  }
  return file.describe();
}

}  // namespace nearhop
