#include "progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <iostream>

namespace nearhop::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr std::int64_t kBarWidth = 20;

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void show(const std::string& line, std::int64_t filled, bool on_terminal) {
  if (!on_terminal) {
    std::cerr << line + '\n';
    return;
  }
  // A line that wrapped could not be erased.
  const std::string bar = fmt::format("[{:<{}}] {}", std::string(filled, '#'), kBarWidth, line);
  std::cerr << std::string(kEraseLine) + bar.substr(0, terminal_columns() - 1);
}

}  // namespace

Progress::Progress(std::string unit, std::int64_t total)
    : unit_(std::move(unit)), total_(total), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_) std::cerr << kEraseLine;
}

void Progress::update(std::int64_t done, std::string_view status) {
  const Clock::time_point now = Clock::now();
  if (done_before_ && now - last_shown_ < (on_terminal_ ? 100ms : 5000ms)) return;
  if (!done_before_) done_before_ = done - 1;
  last_shown_ = now;
  const double each = std::chrono::duration<double>(now - start_).count() /
                      static_cast<double>(done - *done_before_);
  const std::string line = fmt::format("{} {}/{}  {}  {} left", unit_, done, total_, status,
                                       format_seconds(each * static_cast<double>(total_ - done)));
  show(line, kBarWidth * done / total_, on_terminal_);
}

StageProgress::StageProgress() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void StageProgress::operator()(std::string_view stage, double fraction) {
  const Clock::time_point now = Clock::now();
  if (now - last_shown_ < (on_terminal_ ? 100ms : 5000ms)) return;
  last_shown_ = now;
  const std::string elapsed = format_seconds(std::chrono::duration<double>(now - start_).count());
  show(fmt::format("{}  {:.0f}%  {} so far", stage, 100 * fraction, elapsed),
       static_cast<std::int64_t>(kBarWidth * fraction), on_terminal_);
}

void StageProgress::clear() const {
  if (on_terminal_) std::cerr << kEraseLine;
}

std::string format_seconds(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.0f} us", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (seconds < 60) return fmt::format("{:.1f} s", seconds);
  const std::int64_t whole = std::llround(seconds);
  return fmt::format("{} min {} s", whole / 60, whole % 60);
}

}  // namespace nearhop::cli
