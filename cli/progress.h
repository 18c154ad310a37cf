// Progress on standard error: a bar that redraws itself on a terminal, and occasional lines in a
// log.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nearhop::cli {

class Progress {
 public:
  /// `unit` names what is counted, such as "epoch".
  Progress(std::string unit, std::int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Erases the bar, so that whatever follows starts on a clean line.
  ~Progress();

  void update(std::int64_t done, std::string_view status);

 private:
  using Clock = std::chrono::steady_clock;

  std::string unit_;
  std::int64_t total_;
  bool on_terminal_;
  /// What an earlier run had done, and so took no time here.
  std::optional<std::int64_t> done_before_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

/// For work in stages of unknown number, each of which says how far it has come, from 0 to 1.
class StageProgress {
 public:
  StageProgress();
  StageProgress(const StageProgress&) = delete;
  StageProgress& operator=(const StageProgress&) = delete;
  ~StageProgress() { clear(); }

  void operator()(std::string_view stage, double fraction);
  /// Erases the bar, so that whatever follows starts on a clean line.
  void clear() const;

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

/// For example "310 us", "4.2 ms", "12.0 s" or "3 min 20 s".
std::string format_seconds(double seconds);

}  // namespace nearhop::cli
