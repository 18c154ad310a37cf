// Internal: the memory and disk that a job takes, and the layout that keeps it within a limit.
#pragma once

#include <nearhop/jobs/embed/blocks.h>
#include <nearhop/jobs/embed/embed.h>

namespace nearhop {

/// For the part of a job that follows the reading. Bytes are for the whole process, whose present
/// size it measures, and err on the high side.
class Needs {
 public:
  Needs(const EmbedMethod& method, const MethodSettings& settings, const GraphSize& size,
        std::int64_t id_bytes, std::filesystem::path align_to, std::filesystem::path output);

  std::int64_t already_resident() const { return resident_; }
  std::int64_t graph_bytes() const;
  std::int64_t in_memory() const;
  /// Where the size is that of a rank's part, which is resident already. The arguments are as in
  /// Halo::Layout.
  std::int64_t on_rank(std::int64_t most_own, std::int64_t most_rows) const;
  std::int64_t least_limit() const;
  std::int64_t scratch_disk(bool in_files) const;
  std::int64_t output_disk() const;

  /// Throws OutOfMemory if there is none.
  Layout layout_within(std::int64_t limit) const;

 private:
  std::int64_t fixed_bytes() const;
  std::int64_t worker_bytes() const;
  std::int64_t writing_bytes() const;
  std::int64_t bytes_beside_slices(int workers) const;
  std::int64_t least_in_files() const;

  const EmbedMethod* method_;
  MethodNeeds own_;
  GraphSize size_;
  std::int64_t dim_;
  std::int64_t tall_bytes_;
  std::int64_t id_table_bytes_;
  std::filesystem::path align_to_;
  std::filesystem::path output_;
  std::int64_t resident_;
};

}  // namespace nearhop
