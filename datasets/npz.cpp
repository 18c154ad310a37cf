#include <nearhop/datasets/npy.h>
#include <nearhop/datasets/npz.h>
#include <nearhop/datasets/npz_text.h>
#include <nearhop/datasets/zip_archive.h>
#include <nearhop/engine/check.h>
#include <zip.h>

namespace nearhop {
namespace {

constexpr std::string_view kSuffix = ".npy";

}  // namespace

NpzReader::NpzReader(const std::filesystem::path& path)
    : path_(path.string()),
      archive_(open_zip(path_, "an .npz file")),
      names_(member_names(archive_)) {
  for (std::string& name : names_) {
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  }
}

NpzReader::NpzReader(const NpzArrays& arrays) : path_("arrays"), archive_(nullptr, zip_discard) {
  for (const auto& [name, array] : arrays) {
    names_.push_back(name);
    in_memory_.push_back(array.detach());
  }
}

bool NpzReader::contains(std::string_view name) const {
  return std::ranges::find(names_, name) != names_.end();
}

ZipMember NpzReader::open(std::string_view name) const {
  require<FileError>(contains(name), path_, "it has no array named {}", name);
  require<FileError>(archive_ != nullptr, path_, "{} must be text", name);
  return {archive_, std::ranges::find(names_, name) - names_.begin(),
          fmt::format("{}: {}", path_, name)};
}

std::string NpzReader::read_text(std::string_view name) const {
  constexpr std::int64_t kMaxBytes = 1 << 12;
  std::string bytes(kMaxBytes, '\0');
  open(name).read_some(bytes.data(), kMaxBytes);
  // The header ends its line. What follows is padded, and in a str array also spaced, with zeros.
  std::string text = bytes.substr(bytes.find('\n', bytes.find('}')) + 1);
  std::erase(text, '\0');
  return text;
}

Tensor NpzReader::read(std::string_view name) const {
  if (archive_ == nullptr && contains(name)) {
    return in_memory_[std::ranges::find(names_, name) - names_.begin()].clone();
  }
  const ZipMember member = open(name);
  const std::string where = fmt::format("{}: {}", path_, name);
  try {
    Tensor array = read_npy(where, member.size(),
                            [&](void* buffer, std::int64_t bytes) { member.read(buffer, bytes); });
    member.require_end();
    return array;
  } catch (const InvalidArgument& error) {
    throw FileError(error.what());
  } catch (const OutOfMemory& error) {
    fail<OutOfMemory>(where, "{}", error.what());
  }
}

std::vector<ZipEntry> npz_entries(const NpzArrays& arrays) {
  std::vector<ZipEntry> entries;
  for (const auto& [name, array] : arrays) {
    const Tensor values = array.detach().to(Device{}).contiguous();
    const auto bytes = static_cast<std::int64_t>(values.numel() * size_of(values.dtype()));
    entries.push_back(
        {name + std::string(kSuffix), npy_header(array.spec()), bytes,
         [=] { return std::string_view(static_cast<const char*>(values.matrix().data), bytes); }});
  }
  return entries;
}

void write_npz(const std::filesystem::path& path, const NpzArrays& arrays) {
  write_zip(path, npz_entries(arrays));
}

}  // namespace nearhop
