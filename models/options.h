// Internal: the one list of ModelOptions, with the kinds of model that take each, and their checks.
#pragma once

#include <nearhop/engine/check.h>
#include <nearhop/models/architecture.h>

namespace nearhop {

class Kinds {
 public:
  constexpr Kinds(std::initializer_list<ModelKind> kinds) {
    for (const ModelKind kind : kinds) bits_ |= 1U << static_cast<unsigned>(kind);
  }
  constexpr Kinds operator|(Kinds other) const {
    other.bits_ |= bits_;
    return other;
  }
  constexpr bool contains(ModelKind kind) const {
    return ((bits_ >> static_cast<unsigned>(kind)) & 1U) != 0;
  }

 private:
  unsigned bits_ = 0;
};

inline constexpr Kinds kStacks{ModelKind::kGcn,       ModelKind::kSage, ModelKind::kGat,
                               ModelKind::kGatv2,     ModelKind::kGin,  ModelKind::kGine,
                               ModelKind::kGraphConv, ModelKind::kRgcn, ModelKind::kMlp};

/// Calls visit(name, pointer to the member, kinds) for each option.
template <class Visit>
void for_each_option(const Visit& visit) {
  using enum ModelKind;
  using Options = ModelOptions;
  constexpr Kinds kWithHiddenLayers = kStacks | Kinds{kAppnp, kGcnii, kH2gcn};
  constexpr Kinds kWithFeatures = kWithHiddenLayers | Kinds{kSgc};
  visit("in_channels", &Options::in_channels, kWithFeatures);
  visit("hidden_channels", &Options::hidden_channels, kWithHiddenLayers | Kinds{kLightGcn});
  visit("num_layers", &Options::num_layers, kWithFeatures | Kinds{kLightGcn});
  visit("out_channels", &Options::out_channels, kWithFeatures);
  visit("dropout", &Options::dropout, kWithHiddenLayers);
  visit("input_dropout", &Options::input_dropout, kWithFeatures);
  visit("act", &Options::act, kWithHiddenLayers);
  visit("heads", &Options::heads, Kinds{kGat, kGatv2});
  visit("output_heads", &Options::output_heads, Kinds{kGat, kGatv2});
  visit("attention_dropout", &Options::attention_dropout, Kinds{kGat, kGatv2});
  visit("norm", &Options::norm, kStacks);
  visit("residual", &Options::residual, kStacks);
  visit("jk", &Options::jk, kStacks);
  visit("aggr", &Options::aggr, Kinds{kSage, kGraphConv, kRgcn});
  visit("train_eps", &Options::train_eps, Kinds{kGin, kGine});
  visit("edge_dim", &Options::edge_dim, Kinds{kGine, kGat, kGatv2});
  visit("node_categories", &Options::node_categories, kStacks);
  visit("edge_categories", &Options::edge_categories, Kinds{kGine});
  visit("num_nodes", &Options::num_nodes, kStacks | Kinds{kLightGcn});
  visit("num_relations", &Options::num_relations, Kinds{kRgcn});
  visit("num_bases", &Options::num_bases, Kinds{kRgcn});
  visit("K", &Options::K, Kinds{kAppnp});
  visit("edge_dropout", &Options::edge_dropout, Kinds{kAppnp});
  visit("alpha", &Options::alpha, Kinds{kAppnp, kGcnii});
  visit("theta", &Options::theta, Kinds{kGcnii});
  visit("shared_weights", &Options::shared_weights, Kinds{kGcnii});
}

/// The checks that all kinds share.
void check_options(ModelKind kind, const ModelOptions& options);

inline void require_positive(std::string_view where, std::string_view name, std::int64_t value) {
  require(value > 0, where, "{} must be positive, found {}", name, value);
}

inline void require_share(std::string_view where, std::string_view name, double value) {
  require(value >= 0 && value <= 1, where, "{} must be from 0 to 1, found {}", name, value);
}

inline void require_dst_rows(std::string_view where, std::int64_t rows, std::int64_t num_dst) {
  require(rows == num_dst, where,
          "x must have a row for each of the graph's {} destinations, found {}", num_dst, rows);
}

/// The upper limit keeps a mistaken number from taking hours.
inline void require_layer_count(std::string_view where, std::string_view name, int count,
                                int most = 10'000) {
  require_positive(where, name, count);
  require(count <= most, where, "{} must be at most {}, found {}", name, most, count);
}

}  // namespace nearhop
