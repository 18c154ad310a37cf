#include "support/reference.h"

#include <cmath>

namespace nearhop::test::reference {

Values spmm(const Edges& edges, const Values& x, std::int64_t width, Reduce reduce) {
  Values out(edges.num_dst * width);
  Values degree(edges.num_dst);
  for (std::int64_t e = 0; e < edges.size(); ++e) {
    const bool is_first = degree[edges.dst[e]]++ == 0;
    for (std::int64_t j = 0; j < width; ++j) {
      const double message = edges.weight_of(e) * x[edges.src[e] * width + j];
      double& result = out[edges.dst[e] * width + j];
      if (reduce == Reduce::kSum || reduce == Reduce::kMean) {
        result += message;
      } else if (is_first || std::isnan(message) ||
                 (reduce == Reduce::kMax ? message > result : message < result)) {
        result = message;
      }
    }
  }
  for (std::int64_t i = 0; i < std::ssize(out) && reduce == Reduce::kMean; ++i) {
    out[i] /= std::max(degree[i / width], 1.0);
  }
  return out;
}

Values matmul(const Values& a, const Values& b, std::int64_t m, std::int64_t k, std::int64_t n) {
  Values out(m * n);
  for (std::int64_t i = 0; i < m; ++i) {
    for (std::int64_t p = 0; p < k; ++p) {
      for (std::int64_t j = 0; j < n; ++j) out[i * n + j] += a[i * k + p] * b[p * n + j];
    }
  }
  return out;
}

Values transpose(const Values& x, std::int64_t rows, std::int64_t cols) {
  Values out(x.size());
  for (std::int64_t i = 0; i < rows * cols; ++i) out[i % cols * rows + i / cols] = x[i];
  return out;
}

Values linear(const Values& x, const Values& weight, std::int64_t in, std::int64_t out) {
  return matmul(x, transpose(weight, out, in), std::ssize(x) / in, in, out);
}

Values add(Values a, const Values& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] += b[i % b.size()];
  return a;
}

Values mul(Values a, const Values& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] *= b[i % b.size()];
  return a;
}

Values activate(Values x, Activation activation) {
  for (double& v : x) {
    if (activation == Activation::kRelu && v < 0) v = 0;
    if (activation == Activation::kLeakyRelu && v < 0) v *= 0.01;
    if (activation == Activation::kElu && v < 0) v = std::expm1(v);
    if (activation == Activation::kSigmoid) v = 1 / (1 + std::exp(-v));
    if (activation == Activation::kTanh) v = std::tanh(v);
  }
  return x;
}

double cross_entropy(const Values& logits, const Ints& labels) {
  const std::size_t classes = logits.size() / labels.size();
  double total = 0;
  double count = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] < 0) continue;
    double sum = 0;
    for (std::size_t j = 0; j < classes; ++j) {
      sum += std::exp(logits[i * classes + j] - logits[i * classes + labels[i]]);
    }
    total += std::log(sum);
    ++count;
  }
  return total / count;
}

Edges gcn_normalize(const Edges& edges, double new_loop_weight) {
  Edges out{.num_src = edges.num_src, .num_dst = edges.num_dst};
  const auto append = [&](std::int64_t src, std::int64_t dst, double weight) {
    out.src.push_back(src);
    out.dst.push_back(dst);
    out.weight.push_back(weight);
  };
  for (std::int64_t node = 0; node < edges.num_dst; ++node) append(node, node, new_loop_weight);
  for (std::int64_t e = 0; e < edges.size(); ++e) {
    if (edges.src[e] == edges.dst[e]) {
      out.weight[edges.src[e]] = edges.weight_of(e);
    } else {
      append(edges.src[e], edges.dst[e], edges.weight_of(e));
    }
  }
  const Values degree = spmm(out, Values(out.num_src, 1), 1);
  for (std::int64_t e = 0; e < out.size(); ++e) {
    out.weight[e] /= std::sqrt(degree[out.src[e]] * degree[out.dst[e]]);
  }
  return out;
}

}  // namespace nearhop::test::reference
