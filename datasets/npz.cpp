#include <nearhop/datasets/npy.h>
#include <nearhop/datasets/npz.h>
#include <nearhop/datasets/zip_archive.h>
#include <nearhop/engine/atomic_file.h>
#include <nearhop/engine/check.h>
#include <zip.h>

#include <array>
#include <deque>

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
  const auto read_all = [&](void* buffer, std::int64_t bytes) {
    for (std::int64_t done = 0; done < bytes;) {
      const std::int64_t count =
          member.read_some(static_cast<std::byte*>(buffer) + done, bytes - done);
      require<FileError>(count > 0, where, "it is truncated");
      done += count;
    }
  };
  try {
    Tensor array = read_npy(where, member.size(), read_all);
    // libzip compares the checksum only when a read reaches the end.
    char extra = 0;
    require<FileError>(member.read_some(&extra, 1) == 0, where,
                       "it is longer than the archive says");
    return array;
  } catch (const InvalidArgument& error) {
    throw FileError(error.what());
  } catch (const OutOfMemory& error) {
    fail<OutOfMemory>(where, "{}", error.what());
  }
}

void write_npz(const std::filesystem::path& path, const NpzArrays& arrays) {
  write_atomically(path, [&](const std::filesystem::path& temporary) {
    // libzip reads these only when the archive is closed.
    std::deque<std::pair<std::string, Tensor>> contents;
    int code = 0;
    ZipArchive archive(zip_open(temporary.c_str(), ZIP_CREATE | ZIP_EXCL, &code), zip_discard);
    require<Error>(archive != nullptr, path.string(), "cannot write: {}", describe_zip_error(code));
    const auto check = [&](bool succeeded) {
      if (!succeeded) fail<Error>(path.string(), "cannot write: {}", zip_strerror(archive.get()));
    };
    for (const auto& [name, array] : arrays) {
      auto& [header, values] =
          contents.emplace_back(npy_header(array.spec()), array.detach().to(Device{}).contiguous());
      // The fragments are only read, but libzip's type has no const.
      const auto fragment = [](const void* data, std::uint64_t bytes) {
        return zip_buffer_fragment_t{static_cast<zip_uint8_t*>(const_cast<void*>(data)), bytes};
      };
      const std::array fragments{
          fragment(header.data(), header.size()),
          fragment(values.matrix().data, values.numel() * size_of(values.dtype()))};
      zip_source_t* const source =
          zip_source_buffer_fragment(archive.get(), fragments.data(), fragments.size(), 0);
      check(source != nullptr);
      const std::int64_t index =
          zip_file_add(archive.get(), (name + std::string(kSuffix)).c_str(), source, 0);
      if (index < 0) zip_source_free(source);
      constexpr zip_uint16_t kFirstOfJanuary1980 = 0x21;
      check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), index, 0, kFirstOfJanuary1980, 0) == 0);
    }
    check(zip_close(archive.get()) == 0);
    std::ignore = archive.release();  // zip_close has freed it
  });
}

}  // namespace nearhop
