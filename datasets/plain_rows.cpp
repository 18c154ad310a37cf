#include <nearhop/datasets/decimal.h>
#include <nearhop/datasets/plain_rows.h>
#include <nearhop/engine/parallel.h>

#include <cmath>

namespace nearhop {
namespace {

constexpr std::int64_t kPlainPieceBytes = 1 << 15;

const char* past_spaces(const char* at) {
  while (*at == ' ') ++at;
  return at;
}

// Returns where the numbers, and any spaces after them, end; or null if they are not of that form.
const char* read_plain_row(const char* at, const char* end, const PlainRows::Form form,
                           double* numbers) {
  for (std::int64_t column = 0;; ++column) {
    const char* const stop = read_decimal(past_spaces(at), end, numbers[column]);
    if (stop == nullptr || !(std::abs(numbers[column]) <= form.largest)) return nullptr;
    if (column + 1 == form.width) return past_spaces(stop);
    at = form.separator == ' ' ? stop : past_spaces(stop);
    if (*at++ != form.separator) return nullptr;
  }
}

}  // namespace

// `text` is whole lines, each with its line feed.
void PlainRows::parse(std::string_view text, std::int64_t offset, Piece& piece) const {
  const Form form = form_;
  // A number and what follows it take two bytes. One more row may be begun.
  piece.numbers.resize(std::max(piece.numbers.size(), text.size() / 2 + form.width));
  piece.lines.clear();
  double* numbers = piece.numbers.data();
  for (const char* at = text.begin(); at != text.end();) {
    const char* stop = read_plain_row(at, text.end(), form, numbers);
    if (stop != nullptr && (*stop == '\n' || (*stop == '\r' && stop[1] == '\n'))) [[likely]] {
      piece.lines.push_back({offset + (at - text.begin()), stop - at});
      numbers += form.width;
    } else {
      stop = text.begin() + text.find('\n', at - text.begin());
    }
    at = stop + (*stop == '\r' ? 2 : 1);
  }
}

void PlainRows::parse_ahead(LineReader& lines) {
  const std::int64_t offset = lines.offset();
  parsed_end_ = offset + std::ssize(lines.ahead());
  const std::string_view text = lines.ahead().substr(0, lines.ahead().rfind('\n') + 1);
  // A piece has the lines that begin in its share of the bytes.
  const auto start_of = [&](std::int64_t piece) {
    const std::size_t at = std::min<std::size_t>(piece * kPlainPieceBytes, text.size());
    return at == 0 ? 0 : text.find('\n', at - 1) + 1;
  };
  pieces_.resize(ceil_div(std::ssize(text), kPlainPieceBytes));
  const auto work = [&](TaskQueue& queue) {
    while (const auto task = queue.next()) {
      if (const std::int64_t piece = *task - 1; piece >= 0) {
        const std::size_t begin = start_of(piece);
        parse(text.substr(begin, start_of(piece + 1) - begin),
              offset + static_cast<std::int64_t>(begin), pieces_[piece]);
      } else {
        lines.read_ahead();
      }
    }
  };
  next_piece_ = 0;
  line_ = end_ = nullptr;
  run_workers(std::ssize(pieces_) + 1, work, std::max(std::ssize(pieces_), 1L));
}

bool PlainRows::seek(LineReader& lines, const Form& form) {
  if (lines.offset() >= parsed_end_ || form.width != form_.width) {
    form_ = form;
    parse_ahead(lines);
  }
  while (true) {
    for (; line_ != end_; ++line_, numbers_ += form.width) {
      if (line_->offset >= lines.offset()) return line_->offset == lines.offset();
    }
    if (next_piece_ == pieces_.size()) return false;
    const Piece& piece = pieces_[next_piece_++];
    line_ = piece.lines.data();
    end_ = line_ + piece.lines.size();
    numbers_ = piece.numbers.data();
  }
}

}  // namespace nearhop
