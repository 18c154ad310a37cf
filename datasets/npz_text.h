// Internal: text in .npz files, as NumPy's strings of fixed width in UTF-32, which need no pickle.
#pragma once

#include <nearhop/datasets/npz.h>
#include <nearhop/datasets/zip_archive.h>

namespace nearhop {

/// Finds the width of an array of strings, in characters.
class TextWidth {
 public:
  void add(std::string_view text);
  /// Throws FileError if a few long strings would make the padding huge.
  std::int64_t checked(const std::filesystem::path& path) const;

 private:
  std::int64_t rows_ = 0;
  std::int64_t characters_ = 0;
  std::int64_t width_ = 1;
  std::string longest_;
};

void decode_utf8(std::string_view text, char32_t* characters);

/// For write_zip() at `path`. What the views point at must last until then.
ZipEntry text_entry(const std::filesystem::path& path, const std::string& name,
                    std::vector<std::string_view> texts);
/// What write_npz() writes.
std::vector<ZipEntry> npz_entries(const NpzArrays& arrays);

}  // namespace nearhop
