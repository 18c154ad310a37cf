#include <nearhop/engine/check.h>
#include <nearhop/engine/tape.h>

#include <atomic>
#include <unordered_set>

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

Origin Origin::of(const Tensor& tensor) {
  if (!tensor.requires_grad()) return {};
  const AutogradState& state = tensor.autograd();
  return {state.producer, state.output, state.is_leaf ? tensor : Tensor()};
}

bool Origin::operator==(const Origin& other) const {
  if (leaf.defined() && other.leaf.defined()) return &leaf.autograd() == &other.leaf.autograd();
  return producer != nullptr && producer == other.producer && output == other.output;
}

void Node::record(std::shared_ptr<const Derivative> op, Inputs inputs, Outputs outputs,
                  Saved saved) {
  static std::atomic<std::uint64_t> next_sequence{0};
  const auto node = std::make_shared<Node>();
  node->op = std::move(op);
  node->device = outputs.front().device();
  node->sequence = next_sequence++;
  node->inputs = slots_for(inputs, saved.inputs);
  node->outputs = slots_for(outputs, saved.outputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) node->inputs[i].origin = Origin::of(inputs[i]);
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
      if (slot.origin.producer != nullptr) orphans.push_back(std::move(slot.origin.producer));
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

std::vector<Node*> nodes_between(std::span<const Origin> roots, std::span<const Origin> ends) {
  std::vector<Node*> nodes;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](const Origin& origin) {
    Node* const node = origin.producer.get();
    if (node == nullptr || std::ranges::find(ends, origin) != ends.end()) return;
    if (seen.insert(node).second) nodes.push_back(node);
  };
  for (const Origin& root : roots) visit(root);
  for (std::size_t next = 0; next < nodes.size();) {
    for (const Node::Slot& input : nodes[next++]->inputs) visit(input.origin);
  }
  // A topological order, and the same one at every step.
  std::ranges::sort(nodes, std::greater{}, &Node::sequence);
  return nodes;
}

}  // namespace nearhop
