#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/tape.h>

#include <algorithm>
#include <unordered_map>

namespace nearhop {

/// The gradients that wait for their node's turn.
struct Backward::Gradients {
  Tensor& of(const Node& node, int output) { return by_node.at(&node).at(output); }

  std::unordered_map<const Node*, std::vector<Tensor>> by_node;
};

namespace {

thread_local bool grad_enabled = true;

void add_to(Tensor& total, Tensor term) {
  Tensor sum = accumulate(std::exchange(total, {}), std::move(term));
  total = std::move(sum);
}

// Users edit a leaf's gradient in place, so it must share its memory with nothing.
void add_to_leaf(Tensor& total, Tensor term) {
  add_to(total, total.defined() || term.is_sole_owner() ? std::move(term) : term.clone());
}

// Latest first: a topological order, and the same one at every step.
std::vector<Node*> nodes_behind(Node& root, Backward::Gradients& gradients) {
  std::vector<Node*> nodes;
  const auto visit = [&](Node* node) {
    if (node != nullptr && gradients.by_node.try_emplace(node, node->outputs.size()).second) {
      nodes.push_back(node);
    }
  };
  visit(&root);
  for (std::size_t next = 0; next < nodes.size();) {
    for (const Node::Slot& input : nodes[next++]->inputs) visit(input.producer.get());
  }
  std::ranges::sort(nodes, std::greater{}, &Node::sequence);
  return nodes;
}

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
NoGrad::NoGrad() : was_enabled_(std::exchange(grad_enabled, false)) {}
NoGrad::~NoGrad() { grad_enabled = was_enabled_; }

Backward::Backward(Node& node, Gradients& gradients, bool retain_graph)
    : node_(node), gradients_(gradients), retain_graph_(retain_graph) {}

bool Backward::needs_grad(int input) const {
  const Node::Slot& slot = node_.inputs.at(input);
  return slot.producer != nullptr || slot.leaf.defined();
}

const TensorSpec& Backward::input_spec(int input) const { return node_.inputs.at(input).spec; }

const Tensor& Backward::input(int position) const { return node_.inputs.at(position).saved; }

Tensor Backward::take_grad(int output) {
  Tensor grad = std::exchange(gradients_.of(node_, output), {});
  if (grad.defined()) return grad;
  return Tensor::zeros(node_.outputs.at(output).spec, node_.device);
}

Tensor Backward::take_output(int position) {
  Tensor& saved = node_.outputs.at(position).saved;
  return retain_graph_ ? saved : std::exchange(saved, {});
}

Tensor Backward::take_partial_grad(int input) {
  const Node::Slot& slot = node_.inputs.at(input);
  if (slot.producer == nullptr) return {};
  return std::exchange(gradients_.of(*slot.producer, slot.producer_output), {});
}

void Backward::add_grad(int input, Tensor grad) {
  if (!needs_grad(input)) return;
  const Node::Slot& slot = node_.inputs[input];
  require_spec(node_.op->name(), "the gradient of an input", grad, slot.spec);
  if (slot.leaf.defined()) {
    add_to_leaf(slot.leaf.autograd().grad, std::move(grad));
  } else {
    add_to(gradients_.of(*slot.producer, slot.producer_output), std::move(grad));
  }
}

bool Tensor::requires_grad() const {
  return defined() && (autograd().is_leaf || autograd().producer != nullptr);
}

Tensor& Tensor::set_requires_grad(bool required) {
  require(autograd().producer == nullptr, "set_requires_grad",
          "this tensor is the result of a recorded op; detach() it first");
  require(!required || is_floating(dtype()), "set_requires_grad",
          "expected a floating type, found {}", dtype());
  autograd().is_leaf = required;
  return *this;
}

const Tensor& Tensor::grad() const { return autograd().grad; }

void Tensor::zero_grad() { autograd().grad = {}; }

void Tensor::backward(Tensor grad, bool retain_graph) const {
  require(requires_grad(), "backward", "this tensor depends on nothing that needs a gradient");
  if (!grad.defined()) {
    require(numel() == 1, "backward", "expected a scalar or a gradient, found shape {}", shape());
    grad = full(spec(), 1, device());
  }
  require_spec("backward", "grad", grad, spec());
  if (grad.requires_grad()) grad = grad.detach();

  const NoGrad no_grad;
  AutogradState& state = autograd();
  if (state.is_leaf) {
    add_to_leaf(state.grad, std::move(grad));
    return;
  }
  Backward::Gradients gradients;
  const std::vector<Node*> nodes = nodes_behind(*state.producer, gradients);
  // All checks come first, so that a refusal leaves the leaves' gradients as they were.
  for (const Node* node : nodes) node->require_intact();
  gradients.of(*state.producer, state.output) = std::move(grad);
  for (Node* node : nodes) {
    Backward pass(*node, gradients, retain_graph);
    node->op->backward(pass);
    gradients.by_node.erase(node);
    if (!retain_graph) node->free_saved();
  }
}

}  // namespace nearhop
