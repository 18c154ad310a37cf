#include <nearhop/engine/check.h>
#include <nearhop/engine/context.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/permutation.h>

namespace nearhop {
namespace {

std::vector<Parcel> parcels_of(const Tensor& rows, const std::vector<std::int64_t>& first) {
  std::vector<Parcel> parcels;
  for (int peer = 0; peer + 1 < std::ssize(first); ++peer) {
    const std::int64_t count = first[peer + 1] - first[peer];
    if (count > 0) parcels.push_back({peer, rows.narrow(0, first[peer], count)});
  }
  return parcels;
}

// Receives on the host, and then copies to a GPU.
class StagedTransfer final : public Transfer {
 public:
  StagedTransfer(std::unique_ptr<Transfer> transfer, Tensor on_host, Tensor target)
      : on_host_(std::move(on_host)), target_(std::move(target)), transfer_(std::move(transfer)) {}

  void wait() override {
    transfer_->wait();
    target_.copy_from(on_host_);
  }

 private:
  Tensor on_host_;
  Tensor target_;
  std::unique_ptr<Transfer> transfer_;
};

}  // namespace

std::unique_ptr<Transfer> Halo::start(const Tensor& sent, const Tensor& ghosts) const {
  return move_rows(sent, layout_.first_sent, ghosts, layout_.first_ghost);
}

std::unique_ptr<Transfer> Halo::start_reverse(const Tensor& ghosts, const Tensor& sent) const {
  return move_rows(ghosts, layout_.first_ghost, sent, layout_.first_sent);
}

std::unique_ptr<Transfer> Halo::move_rows(const Tensor& from,
                                          const std::vector<std::int64_t>& first_from,
                                          const Tensor& to,
                                          const std::vector<std::int64_t>& first_to) const {
  require_spec("halo", "the rows to send", from,
               {to.shape().with(0, first_from.back()), to.dtype()});
  require_spec("halo", "the rows to fill", to, {to.shape().with(0, first_to.back()), to.dtype()});
  bytes_sent_ += from.numel() * static_cast<std::int64_t>(size_of(from.dtype()));
  const bool is_staged = !to.device().is_cpu();
  const Tensor on_host = is_staged ? Tensor::empty(to.spec()) : to;
  auto transfer = exchange_->start(parcels_of(from.detach().to(Device{}), first_from),
                                   parcels_of(on_host, first_to));
  if (!is_staged) return transfer;
  return std::make_unique<StagedTransfer>(std::move(transfer), on_host, to);
}

const Tensor& Halo::sent_on(Device device) const {
  return memo_.get("sent", device.is_cpu() ? -1 : device.index,
                   [&] { return layout_.sent.to(DType::kInt64).to(device); });
}

const Graph& Halo::returns_on(Device device) const {
  return memo_.get("returns", device.is_cpu() ? -1 : device.index, [&] {
    const Tensor positions = counting(layout_.sent.spec(), Device{});
    return Graph::from_edges(positions, layout_.sent, NodeCounts(num_sent(), num_own()))
        .sorted()
        .to(device);
  });
}

Tensor Halo::extended(const Tensor& per_node) const {
  require_spec("extended", "per_node", per_node, {{num_own()}, per_node.dtype()});
  Tensor all;
  run_lasting([&] {
    all = Tensor::empty({{num_local()}, per_node.dtype()}, per_node.device());
    all.narrow(0, 0, num_own()).copy_from(per_node);
    start(permute(per_node, sent_on(per_node.device())), all.narrow(0, num_own(), num_ghosts()))
        ->wait();
  });
  return all;
}

const Halo& halo_of(const Graph& part) {
  require(part.is_part(), "halo_of", "expected one rank's part of a graph, found a whole graph");
  return *part.structure().halo();
}

Graph local_rows(std::string_view where, const Graph& graph) {
  require(!graph.structure().is_reversed(), where,
          "the transpose of one rank's part of a graph can only be summed over");
  return graph.local();
}

}  // namespace nearhop
