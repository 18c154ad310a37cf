#include <nearhop/engine/op.h>
#include <nearhop/engine/step_input.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/halo/halo.h>
#include <nearhop/ops/halo/rows.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/spmm/into.h>

namespace nearhop {
namespace {

// Either of the two, each of which is the other's gradient.
class MoveRows final : public PortableOp {
 public:
  static Tensor call(const std::shared_ptr<const Halo>& halo, bool fetches, const Tensor& x) {
    return nearhop::call(MoveRows(halo, fetches), x, repeat_input(*halo, x.device()));
  }

  MoveRows(std::shared_ptr<const Halo> halo, bool fetches)
      : halo_(std::move(halo)), fetches_(fetches) {}

  std::string_view name() const override { return fetches_ ? "with_ghosts" : "sum_at_owners"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    return {
        {in[0].shape().with(0, fetches_ ? halo_->num_local() : halo_->num_own()), in[0].dtype()}};
  }

  void run(const Context& /*context*/, Inputs in, Outputs out) const override {
    if (fetches_) return start_fetching(*halo_, as_matrix(in[0]), as_matrix(out[0]))->wait();
    Returning(*halo_, as_matrix(in[0]).contiguous()).finish(as_matrix(out[0]));
  }

  void backward(Backward& pass) const override {
    pass.add_grad(0, call(halo_, !fetches_, pass.take_grad()));
  }

 private:
  std::shared_ptr<const Halo> halo_;
  bool fetches_;
};

}  // namespace

std::unique_ptr<Transfer> start_fetching(const Halo& halo, const Tensor& own, const Tensor& rows) {
  Tensor copy = rows.narrow(0, 0, halo.num_own());
  copy.copy_from(own);
  return halo.start(gather(copy, halo.sent_on(rows.device())),
                    rows.narrow(0, halo.num_own(), halo.num_ghosts()));
}

Returning::Returning(const Halo& halo, Tensor rows)
    : halo_(&halo),
      rows_(std::move(rows)),
      received_(Tensor::empty({{halo.num_sent(), rows_.cols()}, rows_.dtype()}, rows_.device())),
      transfer_(halo.start_reverse(rows_.narrow(0, halo.num_own(), halo.num_ghosts()), received_)) {
}

void Returning::finish(const Tensor& out) {
  transfer_->wait();
  spmm_into(
      halo_->returns_on(out.device()), received_,
      {.epilogue = {.addend = rows_.narrow(0, 0, halo_->num_own())}, .tuning = {.schedule = false}},
      out);
}

Tensor as_matrix(const Tensor& x) {
  return x.defined() ? x.detach().view({x.rows(), x.cols()}) : x;
}

Tensor repeat_input(const Halo& halo, Device device) {
  if (halo.layout().may_hoist) return {};
  return step_input({{1}, DType::kInt64}, device,
                    [](Tensor& unused) { *unused.mutable_data<std::int64_t>() = 0; });
}

Tensor with_ghosts(const Graph& part, const Tensor& x) {
  if (!part.is_part() || !x.defined()) return x;
  require_rows("with_ghosts", "x", x, part, part.num_src(), "own nodes");
  return MoveRows::call(part.structure().halo(), true, x);
}

Tensor sum_at_owners(const Graph& part, const Tensor& x) {
  if (!part.is_part() || !x.defined()) return x;
  require_real("sum_at_owners", "x", x);
  require_rows("sum_at_owners", "x", x, part, halo_of(part).num_local(), "own nodes and ghosts");
  return MoveRows::call(part.structure().halo(), false, x);
}

}  // namespace nearhop
