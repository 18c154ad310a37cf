#include <nearhop/engine/context.h>

namespace nearhop {
namespace {

thread_local const ContextScope* innermost_scope = nullptr;

}  // namespace

Context Context::current(Device device) {
  for (const ContextScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    if (scope->context_.stream().device == device) return scope->context_;
  }
  return {Stream{.device = device}, default_allocator(device)};
}

ContextScope::ContextScope(Context context)
    : context_(context), outer_(std::exchange(innermost_scope, this)) {}

ContextScope::~ContextScope() { innermost_scope = outer_; }

}  // namespace nearhop
