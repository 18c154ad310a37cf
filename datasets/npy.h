// Internal: NumPy's .npy format, versions 1 to 3, for arrays of real numbers.
#pragma once

#include <nearhop/engine/tensor.h>

#include <functional>
#include <string>

namespace nearhop {

/// Fills a buffer with the next bytes of a stream, or throws.
using ReadBytes = std::function<void(void* buffer, std::int64_t bytes)>;

/// Reads an array from a stream of `size` bytes, in row-major order whatever its own. A type that
/// tensors lack is widened. Throws InvalidArgument, naming `where`, for anything else.
Tensor read_npy(std::string_view where, std::int64_t size, const ReadBytes& read);

/// What goes before the elements of a row-major array.
std::string npy_header(const TensorSpec& spec);

}  // namespace nearhop
