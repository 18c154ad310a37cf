// NumPy's .npz files: zip archives of named arrays. Nothing in one is ever unpickled.
#pragma once

#include <nearhop/engine/tensor.h>

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

struct zip;

namespace nearhop {

class ZipMember;

using NpzArrays = std::vector<std::pair<std::string, Tensor>>;

/// Reads an array only when asked, so others may be of any type. Throws FileError.
class NpzReader {
 public:
  explicit NpzReader(const std::filesystem::path& path);
  /// Stands for a file of these arrays, which are on the CPU. Each is read as a copy.
  explicit NpzReader(const NpzArrays& arrays);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& names() const { return names_; }
  bool contains(std::string_view name) const;
  Tensor read(std::string_view name) const;
  /// A short ASCII string that was saved as an array, as the format of a SciPy matrix is.
  std::string read_text(std::string_view name) const;

 private:
  ZipMember open(std::string_view name) const;

  std::string path_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<std::string> names_;
  std::vector<Tensor> in_memory_;
};

/// Uncompressed, and atomically. The same arrays always give the same bytes.
void write_npz(const std::filesystem::path& path, const NpzArrays& arrays);

}  // namespace nearhop
