// Sparse BLAS: the contracts of cuSPARSE, rocSPARSE and bitsandbytes, over the engine's kernels.
//
// Values are float16, bfloat16, float32, float64, complex64 or complex128. A call's operands have
// one type, but for these: beside 16-bit operands, a sparse factor and the result may be float32;
// beside complex ones, a sparse factor may be real; and a prepared matrix takes on the others'
// type. 16-bit values are summed in float32, and rounded once.
//
// With beta = 0, c is never read. With alpha = 0, a and b are not. A result may overlap an operand.
// A call that is refused has changed nothing. There are no gradients, so a tensor that needs one is
// refused.
#pragma once

#include <nearhop/ops/blas/operands.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace nearhop::blas {

enum class Trans : std::uint8_t { kNone, kTranspose, kConjugateTranspose };

struct SpmmOptions {
  Scalar alpha = 1;
  Scalar beta = 0;
  Trans trans_a = Trans::kNone;
  Trans trans_b = Trans::kNone;
  /// Of the result. By default c's, or else b's.
  std::optional<DType> dtype{};
};

/// c = alpha op(a) op(b) + beta c, in place. Returns c.
Dense spmm(const Sparse& a, const Dense& b, Dense c, const SpmmOptions& options = {});
/// alpha op(a) op(b), as a new row-major matrix. beta must be 0.
Tensor spmm(const Sparse& a, const Dense& b, const SpmmOptions& options = {});

/// A dot product for each entry, or a dense product by tiles from which the entries are picked.
enum class SddmmAlgorithm : std::uint8_t { kAuto, kSampled, kDense };

/// Reads "auto", "sampled" or "dense".
SddmmAlgorithm parse_sddmm_algorithm(std::string_view name);

struct SddmmOptions {
  Scalar alpha = 1;
  Scalar beta = 0;
  Trans trans_a = Trans::kNone;
  Trans trans_b = Trans::kNone;
  /// kAuto goes by c's density and the inner size alone.
  SddmmAlgorithm algorithm = SddmmAlgorithm::kAuto;
};

/// Each stored entry of c becomes alpha (op(a) op(b))[i, j] + beta c[i, j], in place. Returns c, or
/// for a prepared c a new matrix that shares its structure and its order of entries.
Sparse sddmm(const Dense& a, const Dense& b, const Sparse& c, const SddmmOptions& options = {});

struct SpmmCooOptions {
  /// With this float32 vector, column j of an int8 op(b) stands for its values times
  /// scale[j] / 127. A b of another type ignores it.
  Tensor scale{};
  Trans trans_b = Trans::kNone;
  /// Of the result. By default out's, or else that of a's values.
  std::optional<DType> dtype{};
};

/// out += a op(b), for an `a` that has few entries. b may also be int8, beside 16-bit or float32
/// values. Returns out.
///
/// Only the rows of out that have an entry in a are touched, and only the rows of op(b) that a
/// names are read. So for a in COO, time and memory follow entries x columns of op(b).
Dense spmm_coo(const Sparse& a, const Dense& b, Dense out, const SpmmCooOptions& options = {});
/// The same, into a new row-major matrix of zeros.
Tensor spmm_coo(const Sparse& a, const Dense& b, const SpmmCooOptions& options = {});

/// a b, sorted and without duplicates. A sum that cancels stays stored. It has a's format, base and
/// index types, or b's if a is prepared, with int64 indices where it outgrows int32. One that would
/// not fit throws OutOfMemory. `dtype` is the result's, by default the operands'.
Sparse spgemm(const Sparse& a, const Sparse& b, std::optional<DType> dtype = {});

}  // namespace nearhop::blas
