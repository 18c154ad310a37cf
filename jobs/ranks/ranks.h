// The processes of a job, and what they do together. A process on its own is a job of one rank, for
// which all of this costs nothing, so callers need no second path.
//
// Every rank must make the same collective calls in the same order, from one thread at a time.
// Tensors may have any size and type and be on any device, and are not differentiated or recorded.
#pragma once

#include <nearhop/graph/parts/exchange.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace nearhop {

enum class AllReduce : std::uint8_t { kSum, kMax, kMin };

class Ranks : public Exchange {
 public:
  /// The rank that speaks for the job.
  bool is_first() const { return rank() == 0; }
  /// Among the ranks on this machine.
  virtual int local_rank() const = 0;
  virtual int local_size() const = 0;

  /// This rank's device for the flag `name`. A GPU without a number is chosen by local_rank().
  Device device(std::string_view name) const;

  virtual void barrier() const = 0;

  /// The value of `root`. What the others pass is ignored. A tensor arrives on the CPU, and may be
  /// undefined.
  Tensor broadcast(const Tensor& value, int root = 0) const;
  std::string broadcast(const std::string& value, int root = 0) const;

  /// AllReduces the ranks' values element by element, in the order of the ranks, so that all get
  /// the same bits on every run. For float32, float64 and int64; 16-bit floats are combined in
  /// float32.
  Tensor all_reduce(const Tensor& values, AllReduce how = AllReduce::kSum) const;
  double all_reduce(double value, AllReduce how = AllReduce::kSum) const;
  std::int64_t all_reduce(std::int64_t value, AllReduce how = AllReduce::kSum) const;

  /// Each rank's value, by rank, on the CPU. Shapes may differ. Ranks but `root` get none.
  std::vector<Tensor> gather(const Tensor& value, int root = 0) const;
  std::vector<std::string> all_gather(const std::string& value) const;
  /// Sends values[r] to rank r, and returns what each rank sent to this one, on the CPU.
  std::vector<Tensor> all_to_all(const std::vector<Tensor>& values) const;

  /// Between two ranks only. The tensor may be undefined, and arrives on the CPU.
  void send(int peer, const Tensor& value) const;
  Tensor receive(int peer) const;

 protected:
  virtual void broadcast_bytes(std::span<std::byte> bytes, int root) const = 0;
};

/// The job that this process has joined (jobs/ranks/job.h), or else the process alone.
const Ranks& world();

/// A job of this process alone, whatever it has joined.
const Ranks& alone();

}  // namespace nearhop
