// Internal: statistics of rows that are spread over ranks. All are collective, and give each rank
// the same bits.
#pragma once

#include <nearhop/datasets/statistics.h>
#include <nearhop/graph/scaling.h>
#include <nearhop/jobs/ranks/ranks.h>

namespace nearhop {

/// The ranks that an option names, or else this process alone.
inline const Ranks& or_alone(const Ranks* ranks) { return ranks != nullptr ? *ranks : alone(); }

/// For each column: the number of its values, their mean, and the sum of their squared deviations.
struct ColumnMoments {
  std::vector<double> count;
  std::vector<double> mean;
  std::vector<double> squares;
};

/// A column that is constant on all ranks together keeps exactly its value, and has no deviation.
ColumnMoments pooled_moments(const Ranks& ranks, ColumnMoments own);

FeatureStatistics pooled_statistics(const Ranks& ranks, const Features& own);
Scaler fit_pooled_scaler(const Ranks& ranks, const Features& own, Scaling scaling);

/// Whether the features of all ranks together take less memory after quantize_pooled().
bool is_smaller_in_int8(const Ranks& ranks, const Features& own, const Scaler& scaler);
/// As quantize_features(), with the scales of all ranks' rows.
Features quantize_pooled(const Ranks& ranks, const Features& own, const Scaler& scaler);

/// On the first rank, the rows of all. Undefined on the others.
Tensor rows_on_first(const Ranks& ranks, const Tensor& own);

}  // namespace nearhop
