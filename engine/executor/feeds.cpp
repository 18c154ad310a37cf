#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/executor/feeds.h>
#include <nearhop/engine/gpu/runtime.h>

namespace nearhop::executor {
namespace {

void fill(std::span<Feed> feeds) {
  for (Feed& feed : feeds) {
    Tensor filled = feed.tensor.detach();
    feed.fill(filled);
    require_spec("step_input", "the filled tensor", filled, feed.tensor.spec());
    if (!filled.is_view_of(feed.tensor)) feed.tensor.copy_from(filled);
  }
}

}  // namespace

Feeds::Feeds(std::vector<Feed> feeds, Device device) {
  const auto padded = [](const Feed& feed) {
    return round_up(feed.tensor.storage()->bytes, kCacheLine);
  };
  std::int64_t bytes = 0;
  for (const Feed& feed : feeds) bytes += padded(feed);
  run_lasting([&] {
    host_block_ = Tensor::zeros({{bytes}, DType::kBool});
    device_block_ = device.is_cpu() ? host_block_ : Tensor::empty(host_block_.spec(), device);
  });
  std::int64_t offset = 0;
  for (Feed& feed : feeds) {
    const auto place = [&](const Tensor& tensor, const Tensor& block) {
      tensor.storage()->data = block.storage()->data + offset;
    };
    const Tensor on_host = Tensor::empty(feed.tensor.spec());
    on_host.storage()->owned = {};
    place(on_host, host_block_);
    place(feed.tensor, feed.tensor.device().is_cpu() ? host_block_ : device_block_);
    offset += padded(feed);
    values_.push_back(value_of(feed.tensor));
    on_host_.push_back({on_host, std::move(feed.fill)});
  }
}

void Feeds::renew_first(std::int64_t count) { fill(std::span(on_host_).first(count)); }
void Feeds::renew_after(std::int64_t count) { fill(std::span(on_host_).subspan(count)); }

std::int64_t Feeds::count_for(std::span<const Step> steps) const {
  Values used;
  for (const Step& step : steps) {
    step.for_each_operand([&](const Tensor& tensor) { used.insert(value_of(tensor)); });
  }
  std::int64_t count = std::ssize(values_);
  while (count > 0 && !used.contains(values_[count - 1])) --count;
  return count;
}

void Feeds::renew() {
  fill(on_host_);
  if constexpr (kHasGpu) {
    if (on_host_.empty() || device_block_.device().is_cpu()) return;
    gpu::upload(Context::current(device_block_.device()), device_block_.storage()->data,
                host_block_.storage()->data, host_block_.numel());
  }
}

}  // namespace nearhop::executor
