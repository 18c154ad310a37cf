// A trained model without its output layer, whose results describe nodes instead of predicting.
#pragma once

#include <nearhop/models/model.h>

#include <memory>

namespace nearhop {

/// A copy of a built-in model, on the CPU and in evaluation mode, that gives for each node what its
/// output layer reads. That is the encoder's result in a model of links or of graphs. APPNP's last
/// linear layer commutes with its propagation, so there it is the propagated hidden layer. A model
/// that has no hidden layer, such as SGC or one layer of GCN, gives its output.
std::unique_ptr<Model> without_head(const Model& model);

}  // namespace nearhop
