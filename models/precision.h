// How layers read their input, whether it is dense, sparse or int8, under an Autocast or not.
//
// A layer's activations take their type from its input and the Autocast alone. Parameters are read
// as float32 even if they have 16 bits, and get gradients of their own type.
#pragma once

#include <nearhop/engine/autocast.h>
#include <nearhop/graph/scaling.h>
#include <nearhop/ops/spmm/spmm.h>

#include <functional>

namespace nearhop {

inline constexpr std::array<std::string_view, 2> kPrecisionNames{"fp32", "bf16"};

/// Reads one of those, as float32 or bfloat16.
DType parse_precision(std::string_view name);

/// The type of a layer's result. For int8 features it is the Autocast's.
DType activation_dtype(const Features& x);
/// `x` as a dense matrix of that type. It may be undefined.
Tensor activations(const Features& x);
/// Whether `x` holds dense floats of another type. A layer that reads it twice converts it first.
bool awaits_cast(const Features& x);

/// With its addend in the Autocast's type.
Epilogue autocasted(Epilogue epilogue);

/// linear() and spmm() of activations(x), without making those where that can be avoided.
Tensor project_features(const Features& x, const Tensor& weight, Epilogue epilogue = {});
Tensor aggregate_features(const Graph& graph, const Features& x, SpmmOptions options = {});

/// The features after `scaler`, dense and in int8, with a scale for each column. Only a block of
/// the scaled floats exists at a time. Give the result to Model::on_scaled(), or to any layer.
///
/// If `x` is some rows of a larger matrix, `widen` may replace their scales by those of the whole.
Features quantize_features(const Features& x, const Scaler& scaler = {},
                           const std::function<Tensor(const Tensor& scale)>& widen = {});
/// The bytes that this saves over scaler(x). They are negative if that is sparse, and under 1/8
/// full.
std::int64_t bytes_saved_by_int8(const Features& x, const Scaler& scaler = {});

}  // namespace nearhop
