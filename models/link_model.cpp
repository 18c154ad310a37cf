#include <nearhop/engine/autocast.h>
#include <nearhop/models/linear.h>
#include <nearhop/models/link_model.h>
#include <nearhop/models/options.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/pairs/pairs.h>
#include <nearhop/ops/sddmm/sddmm.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::string_view kLinkDecoder = "LinkDecoder";

LinkDecoding links_of(const Architecture& architecture) {
  if (!architecture.links || architecture.readout) {
    fail("LinkModel", "the architecture must have links, and no readout");
  }
  return *architecture.links;
}

Tensor counting(std::int64_t count, Device device) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::of(numbers).to(device);
}

}  // namespace

LinkDecoder::LinkDecoder(const LinkDecoding& options, std::int64_t channels) {
  if (options.decoder == Decoder::kDot) {
    require(options.num_relations == 0, kLinkDecoder, "num_relations is for DistMult");
    return;
  }
  require_positive(kLinkDecoder, "num_relations", options.num_relations);
  require_positive(kLinkDecoder, "channels", channels);
  rel_emb_ = add_parameter("rel_emb", glorot({options.num_relations, channels}));
}

void LinkDecoder::check(const Tensor& z, const Tensor& relation) const {
  require_real(kLinkDecoder, "z", z);
  require(relation.defined() == rel_emb_.defined(), kLinkDecoder, "{}",
          relation.defined() ? "a dot product takes no relation"
                             : "DistMult needs the relation of each pair");
}

Tensor LinkDecoder::queries(const Tensor& z, const Tensor& nodes, const Tensor& relation) const {
  check(z, relation);
  if (!rel_emb_.defined()) return gather(z, nodes);
  require_spec(kLinkDecoder, "z", z, {{z.rows(), rel_emb_.cols()}, z.dtype()});
  require(relation.numel() == nodes.numel(), kLinkDecoder,
          "relation must have an entry for each of the {} pairs, found {}", nodes.numel(),
          relation.numel());
  return mul(gather(z, nodes), gather(widened(rel_emb_), relation));
}

Tensor LinkDecoder::operator()(const Tensor& z, const Tensor& src, const Tensor& dst,
                               const Tensor& relation) const {
  check(z, relation);
  if (!rel_emb_.defined()) return pair_dot(z, z, src, dst);
  return pair_dot(queries(z, src, relation), z, counting(src.numel(), z.device()), dst);
}

Tensor LinkDecoder::operator()(const Tensor& z, const Graph& pairs, const Tensor& relation) const {
  check(z, relation);
  if (!rel_emb_.defined()) return sddmm(pairs, z, z);
  const EdgeList edges = pairs.edges();
  return (*this)(z, edges.src, edges.dst, relation);
}

LinkModel::LinkModel(const Architecture& architecture)
    : architecture_(architecture),
      encoder_(adopt("encoder", make_model({architecture.kind, architecture.options}))),
      decoder_(
          add_module<LinkDecoder>("decoder", links_of(architecture), encoder_.out_channels())) {}

}  // namespace nearhop
