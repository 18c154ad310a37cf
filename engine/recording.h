// A differentiable call whose saved tensors another framework looks after.
//
// That framework then notices edits to them, and may drop and recompute them or move them
// elsewhere, as it does for its own operators. Between passes a Recording holds none of them.
#pragma once

#include <nearhop/engine/tape.h>

#include <functional>
#include <mutex>
#include <vector>

namespace nearhop {

using TensorFunction = std::function<std::vector<Tensor>(Inputs)>;

class Recording {
 public:
  struct Forward {
    std::vector<Tensor> outputs;
    /// To be handed back, with the same values, to each call of backward().
    std::vector<Tensor> saved;
  };

  /// Call once. `needs_grad` has an entry for each input.
  Forward forward(const TensorFunction& function, Inputs inputs,
                  const std::vector<bool>& needs_grad);

  /// The gradient of each input. In both directions, an undefined gradient stands for zeros.
  std::vector<Tensor> backward(Inputs saved, std::vector<Tensor> grads);

 private:
  std::vector<Origin> inputs_;
  std::vector<Origin> outputs_;
  std::vector<Node::Slot*> saving_slots_;
  std::mutex mutex_;
};

}  // namespace nearhop
