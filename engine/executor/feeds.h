// Internal: a program's step inputs, side by side so that one copy takes them all to a GPU.
#pragma once

#include <nearhop/engine/executor/program.h>

namespace nearhop::executor {

class Feeds {
 public:
  /// Gives the feeds their memory. Those that no step uses are still filled, since that may draw a
  /// random key.
  Feeds(std::vector<Feed> feeds, Device device);

  void renew();
  /// On the CPU, renew() can be done in two parts: the first `count` feeds, and the others.
  void renew_first(std::int64_t count);
  void renew_after(std::int64_t count);
  /// How many of the first feeds it takes to include all that `steps` read.
  std::int64_t count_for(std::span<const Step> steps) const;

 private:
  std::vector<const Storage*> values_;
  std::vector<Feed> on_host_;
  Tensor host_block_;
  Tensor device_block_;
};

}  // namespace nearhop::executor
