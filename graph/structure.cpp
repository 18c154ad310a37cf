#include <nearhop/engine/check.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/schedule.h>
#include <nearhop/graph/structure.h>

namespace nearhop {

Structure::Structure(std::shared_ptr<const Structure> local, std::shared_ptr<const Halo> halo,
                     bool is_reversed)
    : num_src_(halo->num_own()),
      num_dst_(halo->num_own()),
      offsets_(local->offsets()),
      src_(local->src()),
      local_(std::move(local)),
      halo_(std::move(halo)),
      is_reversed_(is_reversed) {
  const std::int64_t sources = is_reversed ? halo_->num_own() : halo_->num_local();
  const std::int64_t destinations = is_reversed ? halo_->num_local() : halo_->num_own();
  require(local_->num_src() == sources && local_->num_dst() == destinations, "as_part",
          "expected {} sources and {} destinations, found {} and {}", sources, destinations,
          local_->num_src(), local_->num_dst());
  suggest_schedule(*local_, halo_->layout().order);
}

std::shared_ptr<const Structure> Structure::to(Device device) const {
  if (halo_ != nullptr) {
    return std::make_shared<const Structure>(local_->to(device), halo_, is_reversed_);
  }
  return std::make_shared<const Structure>(num_src_, offsets_.to(device), src_.to(device));
}

void Structure::refuse_part() {
  fail("graph", "this is one rank's part of a graph, and the operation needs the whole");
}

}  // namespace nearhop
