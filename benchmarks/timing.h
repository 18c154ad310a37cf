// What the C++ workers share with worker.py.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

template <class Call>
double seconds_of(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The median of as many calls as fit in `at_least` seconds.
template <class Call>
double median_seconds(const Call& call, double at_least) {
  std::vector times{seconds_of(call)};
  for (double total = times[0]; total < at_least;) total += times.emplace_back(seconds_of(call));
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}
