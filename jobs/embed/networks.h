// The embedding methods that run a neural network: GraphSAGE, trained without labels to tell edges
// from other pairs (Hamilton, Ying and Leskovec), and any saved model without its output layer.
#pragma once

#include <nearhop/jobs/embed/method.h>

namespace nearhop {

EmbedMethod sage_method();
EmbedMethod model_method();

/// Throws for settled settings under which the needs of these two are only a lower bound.
void require_known_memory(const MethodSettings& settings);

}  // namespace nearhop
