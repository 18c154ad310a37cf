// The inputs and the digests are those of sweep/jobs/.
#include <cmath>
#include <numeric>

#include "feature.h"

namespace sweep {
namespace {

constexpr int kJobClasses = 4;

std::vector<std::int32_t> node_classes(const Case& c) {
  std::vector<std::int32_t> classes(c.num_nodes());
  for (std::int64_t node = 0; node < c.num_nodes(); ++node) {
    classes[node] = static_cast<std::int32_t>(kJobClasses * node / c.num_nodes());
  }
  return classes;
}

nh::Tensor node_vectors(const Case& c) {
  nh::Tensor x = c.values(0, {c.num_nodes(), c.width});
  auto* row = x.mutable_data<float>();
  for (const std::int32_t label : node_classes(c)) {
    row[label % c.width] += 0.5F;
    row += c.width;
  }
  return x;
}

nh::IdVectors named_vectors(const Case& c) {
  nh::IdVectors embedding{.vectors = node_vectors(c)};
  for (std::int64_t i = 0; i < c.num_nodes(); ++i) embedding.ids.push_back(std::to_string(i));
  return embedding;
}

Method as_job(Call call) {
  return [call = std::move(call)] { return call; };
}

Feature embedding_by(const std::string& method, const std::map<std::string, double>& numbers = {}) {
  return [=](const Case& c) {
    if (method == "fastrp" && c.graph == "bipartite" && c.width == 1) return Method();
    const nh::EmbedOptions options{
        .settings = {.method = method, .dim = c.width, .numbers = numbers}};
    return as_job([=] { return Tensors{nh::embed(c.make_graph(), {}, options).vectors}; });
  };
}

Method label_scoring(const Case& c) {
  const nh::IdVectors embedding = named_vectors(c);
  nh::NodeLabels labels{embedding.ids, {"0", "1", "2", "3"}, {}, node_classes(c), {}};
  labels.offsets.resize(c.num_nodes() + 1);
  std::iota(labels.offsets.begin(), labels.offsets.end(), 0);
  return as_job([=] {
    const nh::LabelScores scores = nh::score_labels(embedding, labels, {.splits = 2});
    return Tensors{nh::Tensor::of(std::vector{scores.micro_f1, scores.macro_f1})};
  });
}

Method link_scoring(const Case& c) {
  std::array<std::vector<std::int64_t>, 2> src;
  std::array<std::vector<std::int64_t>, 2> dst;
  const auto* const all_src = c.src.data<std::int64_t>();
  const auto* const all_dst = c.dst.data<std::int64_t>();
  for (std::int64_t e = 0; e < c.num_edges(); ++e) {
    const int part = (all_src[e] + all_dst[e]) % 11 == 0 ? 1 : 0;
    src.at(part).push_back(all_src[e]);
    dst.at(part).push_back(all_dst[e]);
  }
  const std::array ends{nh::Tensor::of(src[0]), nh::Tensor::of(dst[0]), nh::Tensor::of(src[1]),
                        nh::Tensor::of(dst[1])};
  return as_job([ends, size = c.num_nodes(), embedding = named_vectors(c)] {
    const nh::Ids ids = nh::Ids::numbered(size);
    const nh::LinkScores scores =
        nh::score_links(embedding, {nh::Graph::from_edges(ends[0], ends[1], size), ids},
                        {nh::Graph::from_edges(ends[2], ends[3], size), ids});
    return Tensors{nh::Tensor::of(
        std::vector{scores.auc, scores.degree_auc, static_cast<double>(scores.num_links)})};
  });
}

nh::Dataset without_graph(const Case& c) {
  const auto mask = [&](int first, int last) {
    std::vector<std::int32_t> chosen(c.num_nodes());
    for (std::int64_t i = 0; i < c.num_nodes(); ++i)
      chosen[i] = i % 5 >= first && i % 5 <= last ? 1 : 0;
    return nh::Tensor::of(chosen).to(nh::DType::kBool);
  };
  return {.graph = {},
          .x = node_vectors(c),
          .y = nh::Tensor::of(node_classes(c)).to(nh::DType::kInt64),
          .num_classes = kJobClasses,
          .train = mask(0, 2),
          .val = mask(3, 3),
          .test = mask(4, 4)};
}

Method training_job(const Case& c) {
  return as_job([c, given = without_graph(c)] {
    nh::Dataset data = given;
    data.graph = c.make_graph();
    const nh::Recipe recipe{.dropout = 0, .scaling = nh::Scaling::kNone, .epochs = 3};
    std::vector<double> losses;
    for (const nh::EpochReport& epoch : nh::train(recipe, std::move(data)).result.history) {
      losses.insert(losses.end(), {epoch.loss, epoch.val_loss.value_or(0)});
    }
    return Tensors{nh::Tensor::of(losses)};
  });
}

// The model is written by the Python worker, which gets the case after this one.
Method predicting_job(const Case& c) {
  return [c, given = without_graph(c)]() -> Call {
    const std::shared_ptr<nh::Model> model =
        nh::load_model(c.folder / ("gcn-" + std::to_string(c.width) + ".safetensors"));
    return [=] {
      nh::Dataset data = given;
      data.graph = c.make_graph();
      return Tensors{nh::predict(*model, std::move(data)).back().values};
    };
  };
}

double mean_cosine(const Case& c, const nh::Tensor& vectors, std::int64_t shift) {
  const auto dot = [&](std::int64_t i, std::int64_t j) {
    const float* const row = vectors.matrix().row<float>(i);
    return std::inner_product(row, row + c.width, vectors.matrix().row<float>(j), 0.0);
  };
  double total = 0;
  double count = 0;
  for (std::int64_t e = 0; e < c.num_edges(); e += c.num_edges() / 500 + 1, ++count) {
    const std::int64_t i = c.src.data<std::int64_t>()[e];
    const std::int64_t j = (c.dst.data<std::int64_t>()[e] + shift) % c.num_nodes();
    total += dot(i, j) / std::sqrt(dot(i, i) * dot(j, j));
  }
  return total / count;
}

Digest embedding_digest(bool is_node2vec) {
  return [is_node2vec](const Case& c, const Tensors& results) {
    const nh::Tensor& vectors = results.front();
    const bool is_whole = vectors.shape() == nh::Shape{c.num_nodes(), c.width} &&
                          std::isfinite(nh::sum(vectors).item());
    std::vector<double> numbers{is_whole ? 1.0 : 0.0};
    if (c.width < 47 || c.graph == "star") return numbers;
    const double near = mean_cosine(c, vectors, 0);
    const double far = mean_cosine(c, vectors, c.num_nodes() / 2);
    if (is_node2vec) {
      numbers.push_back(near > far || c.graph != "molecules" ? 1 : 0);
    } else {
      numbers.insert(numbers.end(), {near, far});
    }
    return numbers;
  };
}

std::vector<double> labels_digest(const Case& c, const Tensors& results) {
  return nh::mul(results.front(), std::min(std::sqrt(c.num_nodes()) / 4000, 0.1))
      .to_vector<double>();
}

std::vector<double> links_digest(const Case& /*c*/, const Tensors& results) {
  return results.front().to_vector<double>();
}

Digests job_digests() {
  return {{"embed prone", embedding_digest(false)},  {"embed fastrp", embedding_digest(false)},
          {"embed cleora", embedding_digest(false)}, {"embed node2vec", embedding_digest(true)},
          {"evaluate labels", labels_digest},        {"evaluate links", links_digest}};
}

const Enrol kJobDigests(job_digests);

Features jobs_features() {
  return {{"embed prone", embedding_by("prone")},
          {"embed fastrp", embedding_by("fastrp")},
          {"embed cleora", embedding_by("cleora")},
          {"embed node2vec",
           embedding_by("node2vec", {{"walks_per_node", 1}, {"walk_length", 20}, {"window", 5}})},
          {"evaluate labels", label_scoring},
          {"evaluate links", link_scoring},
          {"train", training_job},
          {"predict", predicting_job}};
}

const Enrol kJobs(jobs_features);

}  // namespace
}  // namespace sweep
