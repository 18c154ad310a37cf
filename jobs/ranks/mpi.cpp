// The ranks of an MPI job. This is the only file that names MPI.
//
// MPI moves messages only inside its own calls, and its waits spin. So no call here blocks: a
// thread that waits polls and then sleeps, and a watcher thread polls while the others compute. The
// watcher also hears of failures, and notices a rank that has stopped answering.
#include <mpi.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/jobs/ranks/network.h>

#include <array>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

namespace nearhop {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// MPI counts in ints, so a message is cut into pieces.
constexpr std::int64_t kPieceBytes = 16 << 20;
// A smaller message leaves at once, and the watcher need not be woken for it.
constexpr std::int64_t kEagerBytes = 64 << 10;
// A poll that took longer has moved data, and there is probably more.
constexpr auto kBusyPoll = 10us;
constexpr auto kTransferPoll = 500us;
constexpr auto kIdlePoll = 50ms;
constexpr auto kBeatInterval = 500ms;

enum Tag : std::uint8_t { kData, kFailure, kBeat };

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  fail<Error>("MPI", "{}", text.data());
}

// Requests that end together, and the memory that they use.
struct Batch {
  // Returns whether there is reason to poll again at once.
  bool poll() {
    if (is_done) return false;
    const auto began = Clock::now();
    std::vector<MPI_Status> statuses(requests.size());
    int all = 0;
    int code =
        MPI_Testall(static_cast<int>(requests.size()), requests.data(), &all, statuses.data());
    for (const MPI_Status& status : statuses) {
      const bool is_cause = status.MPI_ERROR != MPI_SUCCESS && status.MPI_ERROR != MPI_ERR_PENDING;
      if (code == MPI_ERR_IN_STATUS && is_cause) code = status.MPI_ERROR;
    }
    check(code);
    is_done = all != 0;
    for (std::size_t i = 0; is_done && i < expected_bytes.size(); ++i) {
      int bytes = 0;
      check(MPI_Get_count(&statuses[i], MPI_BYTE, &bytes));
      require<Error>(bytes == expected_bytes[i], "MPI", "expected {} bytes from rank {}, found {}",
                     expected_bytes[i], statuses[i].MPI_SOURCE, bytes);
    }
    return !is_done && Clock::now() - began > kBusyPoll;
  }

  /// The receives come first.
  std::vector<MPI_Request> requests;
  std::vector<int> expected_bytes;
  std::vector<Parcel> parcels;
  bool is_done = false;
};

template <class Byte, class Post>
void for_each_piece(Byte* data, std::int64_t bytes, const Post& post) {
  for (std::int64_t begin = 0; begin < bytes; begin += kPieceBytes) {
    post(data + begin, static_cast<int>(std::min(kPieceBytes, bytes - begin)));
  }
}

class Mpi final : public Network {
 public:
  explicit Mpi(const Launch& expected) : patience_(expected.patience_seconds) {
    int level = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
    require<Error>(level >= MPI_THREAD_SERIALIZED, "MPI", "it was built without threads");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
    check(MPI_Comm_size(MPI_COMM_WORLD, &size_));
    require(size_ == expected.size, "MPI",
            "{} ranks were started, but it has joined {}; use the mpirun of the MPI that this "
            "program was built with, or srun --mpi=pmix",
            expected.size, size_);
    MPI_Comm machine = MPI_COMM_NULL;
    check(
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
    check(MPI_Comm_rank(machine, &local_rank_));
    check(MPI_Comm_size(machine, &local_size_));
    check(MPI_Comm_free(&machine));
    watcher_ = std::thread([this] { watch(); });
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_rank() const override { return local_rank_; }
  int local_size() const override { return local_size_; }

  std::unique_ptr<Transfer> start(std::vector<Parcel> outgoing,
                                  std::vector<Parcel> incoming) const override {
    std::int64_t largest = 0;
    auto transfer = post([&](Batch& batch) {
      const auto keep = [&](const Parcel& parcel) {
        require(parcel.values.is_contiguous() && parcel.values.device().is_cpu(), "MPI",
                "a message must be contiguous and on the CPU");
        batch.parcels.push_back(parcel);
        const auto item = static_cast<std::int64_t>(size_of(parcel.values.dtype()));
        largest = std::max(largest, parcel.values.numel() * item);
        return parcel.values.numel() * item;
      };
      for (Parcel& parcel : incoming) {
        auto* const data = static_cast<std::byte*>(parcel.values.mutable_matrix().data);
        for_each_piece(data, keep(parcel), [&](void* piece, int bytes) {
          batch.expected_bytes.push_back(bytes);
          check(MPI_Irecv(piece, bytes, MPI_BYTE, parcel.peer, kData, MPI_COMM_WORLD,
                          &batch.requests.emplace_back()));
        });
      }
      for (const Parcel& parcel : outgoing) {
        const auto* const data = static_cast<const std::byte*>(parcel.values.matrix().data);
        for_each_piece(data, keep(parcel), [&](const void* piece, int bytes) {
          check(MPI_Isend(piece, bytes, MPI_BYTE, parcel.peer, kData, MPI_COMM_WORLD,
                          &batch.requests.emplace_back()));
        });
      }
    });
    if (largest > kEagerBytes) wake_.notify_one();
    return transfer;
  }

  void barrier() const override {
    post([](Batch& batch) {
      check(MPI_Ibarrier(MPI_COMM_WORLD, &batch.requests.emplace_back()));
    })->wait();
  }

  void leave() override {
    barrier();
    std::unique_lock lock(mutex_);
    is_leaving_ = true;
    lock.unlock();
    wake_.notify_one();
    watcher_.join();
    // MPI wants every message received, so each rank tells the next how many beats it has sent.
    std::int64_t coming = 0;
    check(MPI_Sendrecv(&beats_sent_, 1, MPI_INT64_T, next(), kData, &coming, 1, MPI_INT64_T,
                       previous(), kData, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (; beats_heard_ < coming; ++beats_heard_) {
      check(MPI_Recv(nullptr, 0, MPI_BYTE, previous(), kBeat, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    }
    check(MPI_Finalize());
  }

  [[noreturn]] void abort(int status, std::string_view message) override {
    mutex_.lock();
    end_job(status, message);
  }

 protected:
  void broadcast_bytes(std::span<std::byte> bytes, int root) const override {
    for_each_piece(bytes.data(), std::ssize(bytes), [&](void* piece, int count) {
      post([&](Batch& batch) {
        check(MPI_Ibcast(piece, count, MPI_BYTE, root, MPI_COMM_WORLD,
                         &batch.requests.emplace_back()));
      })->wait();
    });
  }

 private:
  // One that an exception abandons stays listed, since MPI may still use its memory.
  class Pending final : public Transfer {
   public:
    Pending(const Mpi& mpi, std::list<Batch>::iterator batch) : mpi_(&mpi), batch_(batch) {}

    void wait() override {
      for (auto quiet_since = Clock::now(); mpi_ != nullptr;) {
        std::unique_lock lock(mpi_->mutex_);
        if (batch_->poll()) quiet_since = Clock::now();
        if (batch_->is_done) {
          std::exchange(mpi_, nullptr)->batches_.erase(batch_);
          return;
        }
        lock.unlock();
        check_interrupt();
        // Sleeping for a share of the time so far adds no more than that share to any wait.
        const auto nap = std::min<Clock::duration>((Clock::now() - quiet_since) / 16, 2ms);
        nap < 50us ? std::this_thread::yield() : std::this_thread::sleep_for(nap);
      }
    }

   private:
    const Mpi* mpi_;
    std::list<Batch>::iterator batch_;
  };

  std::unique_ptr<Transfer> post(const std::function<void(Batch&)>& fill) const {
    const std::scoped_lock lock(mutex_);
    fill(batches_.emplace_front());
    return std::make_unique<Pending>(*this, batches_.begin());
  }

  int next() const { return (rank_ + 1) % size_; }
  int previous() const { return (rank_ + size_ - 1) % size_; }

  void watch() {
    std::unique_lock lock(mutex_);
    try {
      for (auto last_beat = Clock::now(); !is_leaving_;) {
        bool is_busy = false;
        for (Batch& batch : batches_) is_busy |= batch.poll();
        listen();
        if (Clock::now() - last_beat >= kBeatInterval) {
          last_beat = Clock::now();
          beat();
        }
        const bool is_idle = std::ranges::all_of(batches_, &Batch::is_done);
        const std::chrono::microseconds nap = is_idle ? kIdlePoll : kTransferPoll;
        wake_.wait_for(lock, is_busy ? 1us : nap);
      }
    } catch (const std::exception& error) {
      end_job(1, error.what());
    }
  }

  // A failure is its exit status in one byte, and then its message.
  void listen() {
    if (const auto failure = is_first() ? take(MPI_ANY_SOURCE, kFailure) : std::nullopt) {
      end_job(failure->front(), failure->substr(1));
    }
    for (; take(previous(), kBeat); ++beats_heard_) beats_missed_ = 0;
  }

  static std::optional<std::string> take(int source, Tag tag) {
    int found = 0;
    MPI_Status status{};
    check(MPI_Iprobe(source, tag, MPI_COMM_WORLD, &found, &status));
    if (found == 0) return std::nullopt;
    int bytes = 0;
    check(MPI_Get_count(&status, MPI_BYTE, &bytes));
    std::string text(bytes, '\0');
    check(MPI_Recv(text.data(), bytes, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE));
    return text;
  }

  // Silence is counted in our own beats, so that a job which was suspended as a whole goes on.
  void beat() {
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Isend(nullptr, 0, MPI_BYTE, next(), kBeat, MPI_COMM_WORLD, &request));
    check(MPI_Request_free(&request));
    ++beats_sent_;
    require<Error>(patience_ == 0s || ++beats_missed_ * kBeatInterval <= patience_,
                   fmt::format("rank {}", previous()), "no answer for {} seconds",
                   patience_.count());
  }

  // The caller holds the mutex, for good. Only the first rank speaks, unless it does not answer.
  [[noreturn]] void end_job(int status, std::string_view message) const {
    const std::string text =
        is_first() ? std::string(message) : fmt::format("{} (on rank {})", message, rank_);
    const std::string failure = static_cast<char>(status) + text;
    if (!is_first()) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(failure.data(), static_cast<int>(failure.size()), MPI_BYTE, 0, kFailure,
                MPI_COMM_WORLD, &request);
      for (const auto end = Clock::now() + kGrace; Clock::now() < end;) {
        int is_sent = 0;
        MPI_Test(&request, &is_sent, MPI_STATUS_IGNORE);
        std::this_thread::sleep_for(5ms);
      }
    }
    say_last_words("nearhop: error: " + text + '\n');
    MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
  }

  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int local_size_ = 1;
  std::chrono::seconds patience_;

  // Held for every call of MPI, and for what follows.
  mutable std::mutex mutex_;
  mutable std::condition_variable wake_;
  mutable std::list<Batch> batches_;
  bool is_leaving_ = false;
  std::int64_t beats_sent_ = 0;
  std::int64_t beats_heard_ = 0;
  std::int64_t beats_missed_ = 0;
  std::thread watcher_;
};

}  // namespace

bool has_mpi() { return true; }

std::unique_ptr<Network> Network::join(const Launch& expected) {
  return std::make_unique<Mpi>(expected);
}

}  // namespace nearhop
