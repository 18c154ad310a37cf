// Mini-batches of sampled blocks with their features, prepared while the model computes.
//
//     const NeighborLoader loader(data.graph, data.x, data.y, data.train, {.fanouts = {15, 10}});
//     for (const MiniBatch& batch : loader.epoch(e)) use(batch.blocks, batch.x, batch.y);
//
// A batch depends only on the seed, the epoch and its index, so a run can resume at any batch.
#pragma once

#include <nearhop/graph/features.h>
#include <nearhop/graph/sampling/negatives.h>
#include <nearhop/graph/sampling/neighbors.h>

#include <functional>
#include <iterator>
#include <memory>
#include <optional>

namespace nearhop {

struct MiniBatch : Sample {
  /// Its position in the epoch.
  std::int64_t index = 0;
  /// The rows of `nodes`. Undefined if the loader has no features.
  Features x{};
  /// From node seeds: the labels of the last block's destinations, if the loader has any.
  Tensor y{};
  /// From link seeds: pairs of the last block's destinations. Of n positives, number i has the
  /// negatives i, i + n, and so on.
  EdgeList positive{};
  EdgeList negative{};
};

/// One pass over some batches, for a range-for. A thread prepares up to `ahead` of them. What that
/// throws is thrown here, in the batch's turn. It may be destroyed at any point.
class BatchStream {
 public:
  using Make = std::function<MiniBatch(std::int64_t index)>;

  /// With `ahead` 0 there is no thread.
  BatchStream(Make make, std::int64_t first, std::int64_t end, int ahead);
  BatchStream(BatchStream&&) noexcept;
  BatchStream& operator=(BatchStream&&) noexcept;
  ~BatchStream();

  /// Nothing, after the last batch or an error.
  std::optional<MiniBatch> next();

  class Iterator {
   public:
    explicit Iterator(BatchStream& stream) : stream_(&stream), batch_(stream.next()) {}
    MiniBatch& operator*() { return batch_.value(); }  // NOLINT(*unchecked-optional*)
    Iterator& operator++() {
      batch_.reset();  // first, so that the next one can have its memory
      batch_ = stream_->next();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_.has_value(); }

   private:
    BatchStream* stream_;
    std::optional<MiniBatch> batch_;
  };
  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  class Queue;
  std::unique_ptr<Queue> queue_;
};

/// One of `count` nearly equal runs of a batch's examples, for as many processes.
struct Portion {
  int index = 0;
  int count = 1;

  std::int64_t first_of(std::int64_t total) const { return total * index / count; }
  std::int64_t size_of(std::int64_t total) const {
    return total * (index + 1) / count - first_of(total);
  }
  Tensor of(const Tensor& rows) const {
    return rows.narrow(0, first_of(rows.rows()), size_of(rows.rows()));
  }
  /// Of each of `groups` batches that lie end to end in a vector.
  Tensor of_each(const Tensor& values, std::int64_t groups) const;
};

struct LoaderOptions {
  /// From the seeds outward.
  std::vector<int> fanouts{};
  std::int64_t batch_size = 1024;
  bool shuffle = true;
  /// Leaves out an epoch's last batch if it is short.
  bool drop_last = false;
  std::uint64_t seed = 0;
  SampleOptions sampling{};
  /// Where batches go. The loader itself holds its inputs on the CPU, wherever they came from.
  Device device{};
  /// How many batches are prepared ahead. It changes no result.
  int prefetch = 1;
  /// Each batch has only these of its seeds, which may be none. With sampling.draws_by_node, they
  /// have the neighbours and the negatives that they would have in the whole batch.
  Portion portion{};
};

/// What the two loaders share. A loader is a cheap, immutable handle.
class Loader {
 public:
  std::int64_t num_batches() const { return num_batches_; }
  MiniBatch batch(std::int64_t epoch, std::int64_t index) const;
  /// The batches from `first` on. The stream may outlive the loader.
  BatchStream epoch(std::int64_t epoch, std::int64_t first = 0) const;

 protected:
  /// Samples around the seeds at the int64 positions `chosen`.
  using Draw = std::function<MiniBatch(const Tensor& chosen, RandomKey key)>;

  Loader(std::string_view name, const Graph& graph, const Features& x, LoaderOptions options);
  void set_seeds(std::int64_t count, Draw draw);

 private:
  std::string_view name_;
  Features x_;
  LoaderOptions options_;
  std::int64_t num_seeds_ = 0;
  std::int64_t num_batches_ = 0;
  Draw draw_;
};

class NeighborLoader : public Loader {
 public:
  /// `x` and `y` have a row for each node, or are undefined. `seeds` is a vector of node numbers or
  /// a bool mask; undefined stands for all nodes.
  NeighborLoader(const Graph& graph, const Features& x, const Tensor& y, const Tensor& seeds,
                 const LoaderOptions& options);
};

struct LinkOptions {
  /// For each positive pair.
  int negatives = 1;
  /// A negative keeps its positive's source, as BPR needs. Otherwise it is any non-edge.
  bool keep_source = false;
  NegativeOptions pairs{};
};

/// A batch's blocks have no edge between the ends of its positive pairs, in either direction. A
/// negative is neither an edge of the graph nor one of `links`.
class LinkNeighborLoader : public Loader {
 public:
  LinkNeighborLoader(const Graph& graph, const Features& x, const EdgeList& links,
                     const LoaderOptions& options, const LinkOptions& link_options = {});
};

}  // namespace nearhop
