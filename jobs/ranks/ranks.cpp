#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/jobs/ranks/ranks.h>

#include <cmath>
#include <cstring>

namespace nearhop {
namespace {

class Alone final : public Ranks {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  int local_rank() const override { return 0; }
  int local_size() const override { return 1; }
  void barrier() const override {}

  std::unique_ptr<Transfer> start(std::vector<Parcel> outgoing,
                                  std::vector<Parcel> incoming) const override {
    struct Nothing final : Transfer {
      void wait() override {}
    };
    require(outgoing.empty() && incoming.empty(), "ranks", "this process has no peers");
    return std::make_unique<Nothing>();
  }

 protected:
  void broadcast_bytes(std::span<std::byte> /*bytes*/, int /*root*/) const override {}
};

Tensor on_host(const Tensor& value) {
  return value.defined() ? value.detach().to(Device{}).contiguous() : value;
}

// A tensor's type, or -1 if it is undefined, its number of axes, and their extents.
Tensor describe(const Tensor& value) {
  std::vector<std::int64_t> words(2 + Shape::kMaxRank, -1);
  if (value.defined()) {
    words[0] = static_cast<std::int64_t>(value.dtype());
    words[1] = value.rank();
    std::ranges::copy(value.shape().extents(), words.begin() + 2);
  }
  return Tensor::of(words);
}

Tensor room_for(const Tensor& description) {
  const auto* const words = description.data<std::int64_t>();
  if (words[0] < 0) return {};
  return Tensor::empty({Shape(std::span(words + 2, words[1])), static_cast<DType>(words[0])});
}

// Sends tensors whose shapes their receivers do not know, and returns one from each of `sources`.
std::vector<Tensor> trade(const Ranks& ranks, const std::vector<Parcel>& outgoing,
                          const std::vector<int>& sources) {
  std::vector<Parcel> sent;
  std::vector<Parcel> received;
  sent.reserve(outgoing.size());
  received.reserve(sources.size());
  for (const auto& [peer, value] : outgoing) sent.push_back({peer, describe(value)});
  for (const int peer : sources) received.push_back({peer, describe({})});
  ranks.start(std::exchange(sent, {}), received)->wait();

  for (const auto& [peer, value] : outgoing) {
    if (value.defined()) sent.push_back({peer, on_host(value)});
  }
  std::vector<Tensor> values;
  values.reserve(received.size());
  for (Parcel& parcel : received) values.push_back(parcel.values = room_for(parcel.values));
  std::erase_if(received, [](const Parcel& parcel) { return !parcel.values.defined(); });
  ranks.start(std::move(sent), std::move(received))->wait();
  return values;
}

std::vector<int> others(const Ranks& ranks) {
  std::vector<int> peers;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    if (peer != ranks.rank()) peers.push_back(peer);
  }
  return peers;
}

void check_peer(const Ranks& ranks, std::string_view where, int peer) {
  require(peer >= 0 && peer < ranks.size(), where, "expected a rank from 0 to {}, found {}",
          ranks.size() - 1, peer);
}

std::span<std::byte> bytes_of(const Tensor& value) {
  // Only a receiver writes them, and its tensor is new.
  auto* const data = const_cast<void*>(value.matrix().data);  // NOLINT(*const-cast)
  return {static_cast<std::byte*>(data), value.numel() * size_of(value.dtype())};
}

Tensor tensor_of(const std::string& text) {
  return Tensor::borrow(text.data(), {{std::ssize(text)}, DType::kInt8}).clone();
}

std::string text_of(const Tensor& value) {
  const auto* const letters = value.data<std::int8_t>();
  return {letters, letters + value.numel()};
}

// total = total op term. NaN propagates.
template <class T>
void fold(AllReduce how, Tensor& total, const Tensor& term) {
  T* const out = total.mutable_data<T>();
  const T* const in = term.data<T>();
  if (how == AllReduce::kSum) {
    return parallel_each(total.numel(), 1, [=](std::int64_t i) { out[i] += in[i]; });
  }
  parallel_each(total.numel(), 1, [=](std::int64_t i) {
    if (std::isnan(in[i]) || (how == AllReduce::kMax ? in[i] > out[i] : in[i] < out[i])) {
      out[i] = in[i];
    }
  });
}

}  // namespace

const Ranks& alone() {
  static const Alone instance;
  return instance;
}

Device Ranks::device(std::string_view name) const {
  Device device = Device::parse(name);
  if (device.is_cpu() || name.find(':') != std::string_view::npos) return device;
  const auto count = std::ranges::count(devices(), device.type, &Device::type);
  if (count > 0) device.index = static_cast<int>(local_rank() % count);
  return device;
}

Tensor Ranks::broadcast(const Tensor& value, int root) const {
  check_peer(*this, "broadcast", root);
  const Tensor description = describe(rank() == root ? value : Tensor());
  broadcast_bytes(bytes_of(description), root);
  Tensor result = rank() == root ? on_host(value) : room_for(description);
  if (result.defined()) broadcast_bytes(bytes_of(result), root);
  return result;
}

std::string Ranks::broadcast(const std::string& value, int root) const {
  return text_of(broadcast(tensor_of(value), root));
}

// MPI's own may add in any order, and need not give all ranks the same bits. So each rank combines
// one piece of the values, and then tells the others.
Tensor Ranks::all_reduce(const Tensor& values, AllReduce how) const {
  require(is_floating(values.dtype()) || values.dtype() == DType::kInt64, "all_reduce",
          "expected floats or int64, found {}", values.dtype());
  if (size() == 1) return values.detach();
  const DType dtype = is_half(values.dtype()) ? DType::kFloat32 : values.dtype();
  const Tensor own = on_host(values).to(dtype).view({values.numel()});
  const Tensor result = Tensor::empty(own.spec());
  const auto piece = [&](const Tensor& whole, std::int64_t owner) {
    const std::int64_t begin = whole.numel() * owner / size();
    return whole.narrow(0, begin, whole.numel() * (owner + 1) / size() - begin);
  };
  Tensor total = piece(result, rank());
  std::vector<Tensor> terms(size(), piece(own, rank()));
  std::vector<Parcel> outgoing;
  std::vector<Parcel> incoming;
  for (const int peer : others(*this)) {
    terms[peer] = Tensor::empty(total.spec());
    outgoing.push_back({peer, piece(own, peer)});
    incoming.push_back({peer, terms[peer]});
  }
  start(outgoing, incoming)->wait();

  const auto fold_floats = dtype == DType::kFloat64 ? fold<double> : fold<float>;
  const auto fold_in = dtype == DType::kInt64 ? fold<std::int64_t> : fold_floats;
  total.copy_from(terms.front());
  for (const Tensor& term : std::span(terms).subspan(1)) fold_in(how, total, term);
  for (Parcel& parcel : outgoing) parcel.values = total;
  for (Parcel& parcel : incoming) parcel.values = piece(result, parcel.peer);
  start(std::move(outgoing), std::move(incoming))->wait();
  return result.view(values.shape()).to(values.dtype()).to(values.device());
}

double Ranks::all_reduce(double value, AllReduce how) const {
  return all_reduce(Tensor::of<double>({value}), how).item();
}

std::int64_t Ranks::all_reduce(std::int64_t value, AllReduce how) const {
  return *all_reduce(Tensor::of<std::int64_t>({value}), how).data<std::int64_t>();
}

std::vector<Tensor> Ranks::gather(const Tensor& value, int root) const {
  check_peer(*this, "gather", root);
  if (rank() != root) return trade(*this, {{root, value}}, {});
  std::vector<Tensor> values = trade(*this, {}, others(*this));
  values.insert(values.begin() + root, on_host(value));
  return values;
}

std::vector<std::string> Ranks::all_gather(const std::string& value) const {
  std::vector<std::string> texts(size());
  std::ranges::transform(all_to_all(std::vector(size(), tensor_of(value))), texts.begin(), text_of);
  return texts;
}

std::vector<Tensor> Ranks::all_to_all(const std::vector<Tensor>& values) const {
  require(std::ssize(values) == size(), "all_to_all",
          "expected a tensor for each of {} ranks, found {}", size(), values.size());
  std::vector<Parcel> outgoing;
  for (const int peer : others(*this)) outgoing.push_back({peer, values[peer]});
  std::vector<Tensor> received = trade(*this, outgoing, others(*this));
  received.insert(received.begin() + rank(), on_host(values[rank()]));
  return received;
}

void Ranks::send(int peer, const Tensor& value) const {
  check_peer(*this, "send", peer);
  trade(*this, {{peer, value}}, {});
}

Tensor Ranks::receive(int peer) const {
  check_peer(*this, "receive", peer);
  return trade(*this, {}, {peer}).front();
}

}  // namespace nearhop
