#include <nearhop/engine/check.h>
#include <nearhop/engine/tape.h>

#include <atomic>

namespace nearhop {
namespace {

std::vector<Node::Slot> slots_for(Inputs tensors, Positions saved) {
  std::vector<Node::Slot> slots(tensors.size());
  for (int i = 0; i < std::ssize(tensors); ++i) {
    if (!tensors[i].defined()) continue;
    slots[i].spec = tensors[i].spec();
    if (saved.contains(i)) {
      slots[i].saved = tensors[i].detach();
      slots[i].saved_version = tensors[i].version();
    }
  }
  return slots;
}

}  // namespace

void Node::record(std::shared_ptr<const Op> op, Inputs inputs, Outputs outputs, Saved saved) {
  static std::atomic<std::uint64_t> next_sequence{0};
  const auto node = std::make_shared<Node>();
  node->op = std::move(op);
  node->device = outputs.front().device();
  node->sequence = next_sequence++;
  node->inputs = slots_for(inputs, saved.inputs);
  node->outputs = slots_for(outputs, saved.outputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    const AutogradState& state = inputs[i].autograd();
    node->inputs[i].producer = state.producer;
    node->inputs[i].producer_output = state.output;
    if (state.is_leaf) node->inputs[i].leaf = inputs[i];
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!is_floating(outputs[i].dtype())) continue;
    outputs[i].autograd().producer = node;
    outputs[i].autograd().output = i;
  }
}

// A loop, because destroying a long history recursively would overflow the stack.
Node::~Node() {
  std::vector<std::shared_ptr<Node>> orphans;
  const auto adopt_producers = [&](Node& node) {
    for (Slot& slot : node.inputs) {
      if (slot.producer != nullptr) orphans.push_back(std::move(slot.producer));
    }
  };
  adopt_producers(*this);
  while (!orphans.empty()) {
    const std::shared_ptr<Node> node = std::move(orphans.back());
    orphans.pop_back();
    if (node.use_count() == 1) adopt_producers(*node);
  }
}

void Node::require_intact() const {
  require(!is_freed_, "backward",
          "an earlier backward pass freed what {} saved; set retain_graph on that pass",
          op->name());
  for (const auto* slots : {&inputs, &outputs}) {
    for (const Slot& slot : *slots) {
      require(!slot.saved.defined() || slot.saved.version() == slot.saved_version, "backward",
              "a {} that {} saved has been changed since the forward pass", slot.spec, op->name());
    }
  }
}

void Node::free_saved() {
  is_freed_ = true;
  for (Slot& slot : inputs) slot.saved = {};
  for (Slot& slot : outputs) slot.saved = {};
}

}  // namespace nearhop
