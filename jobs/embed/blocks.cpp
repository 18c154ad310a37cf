#include <nearhop/engine/interrupt.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/embed/blocks.h>

namespace nearhop {
namespace {

class ThisThread final : public HostThreads {
 public:
  void run(const std::function<void(int)>& work) const override { work(0); }
};

}  // namespace

void for_each_block(std::int64_t count, int workers,
                    const std::function<void(std::int64_t)>& body) {
  if (count == 1 || workers == 1) {
    for (std::int64_t index = 0; index < count; ++index) {
      check_interrupt();
      body(index);
    }
    return;
  }
  const auto worker = [&](TaskQueue& queue) {
    const ThisThread this_thread;
    const HostThreadsScope serial(&this_thread);
    while (const auto index = queue.next()) body(*index);
  };
  run_workers(count, worker, workers);
}

}  // namespace nearhop
