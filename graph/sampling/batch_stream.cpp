// The thread runs its loops on the same team as the model's. So the two share the cores, and each
// fills the other's serial steps.
#include <nearhop/graph/sampling/loader.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

namespace nearhop {

namespace {

// A thread that stays some batches ahead of their reader.
class Producer {
 public:
  Producer(const BatchStream::Make& make, std::int64_t first, std::int64_t end, int ahead)
      : ahead_(ahead), thread_([this, &make, first, end] { produce(make, first, end); }) {}
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  ~Producer() {
    change([this] { is_closed_ = true; });
    thread_.join();
  }

  bool is_in_this_process() const { return process_ == getpid(); }

  MiniBatch take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !ready_.empty() || error_ != nullptr; });
    if (ready_.empty()) std::rethrow_exception(error_);
    MiniBatch batch = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify_all();
    return batch;
  }

 private:
  template <class Edit>
  void change(const Edit& edit) {
    const std::scoped_lock lock(mutex_);
    edit();
    changed_.notify_all();
  }

  // False if nobody will want another batch.
  bool wait_for_room() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_closed_ || std::ssize(ready_) < ahead_; });
    return !is_closed_;
  }

  void produce(const BatchStream::Make& make, std::int64_t first, std::int64_t end) {
    try {
      for (std::int64_t index = first; index < end && wait_for_room(); ++index) {
        MiniBatch batch = make(index);
        change([&] { ready_.push_back(std::move(batch)); });
      }
    } catch (...) {
      change([this] { error_ = std::current_exception(); });
    }
  }

  int ahead_;
  pid_t process_ = getpid();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<MiniBatch> ready_;
  std::exception_ptr error_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace

class BatchStream::Queue {
 public:
  Queue(Make make, std::int64_t first, std::int64_t end, int ahead)
      : make_(std::move(make)), next_(first), end_(end) {
    if (ahead > 0 && first < end) producer_ = std::make_unique<Producer>(make_, first, end, ahead);
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() { abandon_inherited_producer(); }

  std::optional<MiniBatch> next() {
    if (next_ >= end_) return std::nullopt;
    abandon_inherited_producer();
    // An error leaves the stream at its end.
    const std::int64_t index = std::exchange(next_, end_);
    MiniBatch batch = producer_ != nullptr ? producer_->take() : make_(index);
    next_ = index + 1;
    return batch;
  }

 private:
  // A forked child has no such thread, and its lock may be held. So it can be neither used nor
  // destroyed, and the child makes the batches itself.
  void abandon_inherited_producer() {
    if (producer_ != nullptr && !producer_->is_in_this_process()) std::ignore = producer_.release();
  }

  Make make_;
  std::int64_t next_;
  std::int64_t end_;
  std::unique_ptr<Producer> producer_;
};

BatchStream::BatchStream(Make make, std::int64_t first, std::int64_t end, int ahead)
    : queue_(std::make_unique<Queue>(std::move(make), first, end, ahead)) {}
BatchStream::BatchStream(BatchStream&&) noexcept = default;
BatchStream& BatchStream::operator=(BatchStream&&) noexcept = default;
BatchStream::~BatchStream() = default;

std::optional<MiniBatch> BatchStream::next() {
  return queue_ != nullptr ? queue_->next() : std::nullopt;
}

}  // namespace nearhop
