// A picture of an embedding, in which each point lies near its nearest neighbours.
#pragma once

#include <nearhop/engine/tensor.h>

#include <array>
#include <vector>

namespace nearhop {

/// A place in the unit square for each row of a float32 matrix on the CPU. Distances between
/// clusters mean little. It compares all pairs of rows, and so is for a sample of a few thousand.
std::vector<std::array<double, 2>> map_in_plane(const Tensor& vectors);

}  // namespace nearhop
