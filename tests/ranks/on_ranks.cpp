#include "ranks/on_ranks.h"

#include <gtest/gtest.h>
#include <nearhop/engine/error.h>
#include <nearhop/jobs/ranks/job.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <thread>

namespace nearhop::test {
namespace {

// A letter is read from its sender's memory as late as it can be, so that a sender who reuses that
// memory too early is found out.
struct Letter {
  Tensor values;
  bool is_read = false;
};

struct PostOffice {
  void wait_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& holds) {
    const bool in_time =
        changed.wait_for(lock, std::chrono::seconds(100), [&] { return has_failed || holds(); });
    if (has_failed || !in_time) throw Error("another rank has failed, or never answered");
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::pair<int, int>, std::deque<std::shared_ptr<Letter>>> boxes;
  bool has_failed = false;
};

std::size_t bytes_in(const Tensor& values) { return values.numel() * size_of(values.dtype()); }

struct Delivery final : Transfer {
  void wait() override {
    std::unique_lock lock(office->mutex);
    for (Parcel& parcel : incoming) {
      auto& box = office->boxes[{parcel.peer, rank}];
      office->wait_until(lock, [&] { return !box.empty(); });
      const Tensor& sent = box.front()->values;
      if (bytes_in(sent) != bytes_in(parcel.values)) throw Error("a message has another size");
      std::memcpy(parcel.values.mutable_matrix().data, sent.matrix().data, bytes_in(sent));
      box.front()->is_read = true;
      box.pop_front();
      office->changed.notify_all();
    }
    for (const auto& letter : letters) office->wait_until(lock, [&] { return letter->is_read; });
  }

  PostOffice* office = nullptr;
  int rank = 0;
  std::vector<Parcel> incoming;
  std::vector<std::shared_ptr<Letter>> letters;
};

class ThreadRanks final : public Ranks {
 public:
  ThreadRanks(PostOffice& office, int rank, int size)
      : office_(&office), rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_rank() const override { return rank_; }
  int local_size() const override { return size_; }
  void barrier() const override { all_gather(""); }

  std::unique_ptr<Transfer> start(std::vector<Parcel> outgoing,
                                  std::vector<Parcel> incoming) const override {
    const auto is_empty = [](const Parcel& parcel) { return parcel.values.numel() == 0; };
    std::erase_if(outgoing, is_empty);
    std::erase_if(incoming, is_empty);
    auto delivery = std::make_unique<Delivery>();
    delivery->office = office_;
    delivery->rank = rank_;
    delivery->incoming = std::move(incoming);
    const std::scoped_lock lock(office_->mutex);
    for (const Parcel& parcel : outgoing) {
      delivery->letters.push_back(std::make_shared<Letter>(Letter{parcel.values}));
      office_->boxes[{rank_, parcel.peer}].push_back(delivery->letters.back());
    }
    office_->changed.notify_all();
    return delivery;
  }

 protected:
  void broadcast_bytes(std::span<std::byte> bytes, int root) const override {
    const Tensor own = Tensor::borrow(bytes.data(), {{std::ssize(bytes)}, DType::kInt8});
    const Tensor told = all_to_all(std::vector(size_, rank_ == root ? own : Tensor()))[root];
    const auto* const first = static_cast<const std::byte*>(told.matrix().data);
    if (rank_ != root) std::copy_n(first, bytes.size(), bytes.begin());
  }

 private:
  PostOffice* office_;
  int rank_;
  int size_;
};

void run_as_thread(PostOffice& office, int rank, int size,
                   const std::function<void(const Ranks&)>& body) {
  SCOPED_TRACE(::testing::Message() << "rank " << rank << " of " << size);
  try {
    body(ThreadRanks(office, rank, size));
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
    const std::scoped_lock lock(office.mutex);
    office.has_failed = true;
    office.changed.notify_all();
  }
}

}  // namespace

void on_ranks(const std::function<void(const Ranks&)>& body) {
  if (world().size() > 1) {
    try {
      return body(world());
    } catch (const std::exception& error) {
      abort_job(1, error.what());
    }
  }
  body(alone());
  for (int size = 2; size <= 4; ++size) {
    PostOffice office;
    std::vector<std::jthread> threads(size);
    for (int rank = 0; rank < size; ++rank) {
      threads[rank] = std::jthread([&, rank] { run_as_thread(office, rank, size, body); });
    }
  }
}

}  // namespace nearhop::test
