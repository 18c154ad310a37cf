// An output that several ranks write: a file from each, and one manifest that lists them.
//
// For the output `v.npz` the manifest is `v.npz.manifest.json`, and the shards are in the folder
// `v.npz.shards`, under names that no earlier run has used. The manifest is replaced last, so it
// always lists one whole run, and a run that fails leaves the one before it as it was.
#pragma once

#include <nearhop/datasets/input.h>
#include <nearhop/jobs/ranks/ranks.h>

#include <filesystem>
#include <functional>

namespace nearhop {

std::filesystem::path shard_folder(const std::filesystem::path& output);

/// Collective. Throws FileError unless all ranks can write, and see one another's files. Lets a job
/// refuse before it does its work.
void require_shards_writable(const Ranks& ranks, const std::filesystem::path& output);

/// Gives a JSON object, once all the shards are there. They come in the order of their ranks.
using DescribeShards = std::function<std::string(const std::vector<InputFile>& shards)>;

/// Collective. Has `write` make this rank's shard, which keeps the ending of `output`, unless it
/// has no rows. When all have done so, publishes the manifest, and removes the older shards and any
/// file at `output` itself. Returns the manifest's path. Another job that is writing the same
/// output is waited for.
///
/// The manifest is the JSON object that `describe` gives, or else one with a format and a version,
/// and the key "shards": a list of {"path", "rank", "rows", "bytes", "hash"}. A path is relative to
/// the manifest's folder, and a hash is that of describe_file(). Only the first rank calls
/// `describe`.
std::filesystem::path write_shards(const Ranks& ranks, const std::filesystem::path& output,
                                   std::int64_t rows,
                                   const std::function<void(const std::filesystem::path&)>& write,
                                   const DescribeShards& describe = {});

/// For a single process. In its turn among the jobs with this output, has `write` make the file
/// `output` and any manifest of its own. Also removes what killed runs left of that file, the
/// shards of an earlier run, and the manifest if it lists them.
void write_unsharded(const std::filesystem::path& output, const std::function<void()>& write);

}  // namespace nearhop
