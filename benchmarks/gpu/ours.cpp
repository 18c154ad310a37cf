// nearhop's side of each case, as a user would write it.
#include <nearhop/ops/blas/blas.h>
#include <nearhop/ops/quantize/quantize.h>

#include "methods.h"

namespace nearhop::benchmark {
namespace {

Step spmm_step(const Case& problem, DType dtype, SpmmTuning tuning = {}) {
  const Graph graph = problem.graph.with_weight(problem.operands.at(1));
  if (dtype == DType::kInt8) {
    return [graph, x = quantize(problem.operands.at(0))] {
      return Results{spmm(graph, x, {.dtype = DType::kFloat16})};
    };
  }
  return [graph, tuning, x = problem.operands.at(0).to(dtype)] {
    return Results{spmm(graph, x, {.tuning = tuning})};
  };
}

// On a prepared matrix, as the peers have theirs.
Step blas_step(const Case& problem) {
  const std::vector<Tensor>& in = problem.operands;
  if (problem.op == "sddmm") {
    return [in, c = blas::Sparse(problem.graph)] {
      const blas::SddmmOptions options{.trans_b = blas::Trans::kTranspose};
      return Results{blas::sddmm(in.at(1), in.at(0), c, options).graph().csr_weight()};
    };
  }
  const auto order = problem.op == "spmm" ? blas::Order::kRowMajor : blas::Order::kColumnMajor;
  return [a = blas::Sparse(problem.graph.with_weight(in.at(1))), b = blas::Dense(in.at(0), order),
          c = blas::Dense(in.at(0).clone(), order)] { return Results{blas::spmm(a, b, c).stored}; };
}

Step spgemm_step(const Case& problem) {
  return [a = problem.graph.with_weight(problem.operands.at(0))] {
    const Graph product = spgemm(a, a);
    return Results{product.structure().offsets(), product.structure().src(), product.csr_weight()};
  };
}

Step attention_step(const Case& problem, decltype(&attention) attend) {
  std::vector<Tensor> leaves(3);
  for (int i = 0; i < 3; ++i) leaves[i] = problem.operands.at(i).detach().set_requires_grad();
  return [=, graph = problem.graph, grad = problem.operands.at(3)] {
    const Results out{attend(graph, leaves[0], leaves[1], leaves[2], {})};
    Results results = gradients(out, {grad}, leaves);
    results.insert(results.begin(), out[0].detach());
    return results;
  };
}

Step step_for(const Case& problem) {
  const std::string& op = problem.op;
  if (op == "copy") return [problem] { return Results{problem.operands.at(0).clone()}; };
  if (problem.is_blas) return blas_step(problem);
  if (op == "spmm") return spmm_step(problem, problem.dtype);
  if (op == "sddmm") {
    return [graph = problem.graph, in = problem.operands] {
      return Results{sddmm(graph, in.at(0), in.at(1))};
    };
  }
  if (op == "spgemm") return spgemm_step(problem);
  if (op == "dot") return attention_step(problem, attention);
  if (op == "gat") return attention_step(problem, gat_attention);
  if (op == "gatv2") return attention_step(problem, gatv2_attention);
  throw InvalidArgument("there is no benchmark of " + op);
}

}  // namespace

Methods our_methods(const Case& problem) {
  Methods methods{{"nearhop", [problem] { return step_for(problem); }}};
  if (problem.dtype != DType::kFloat32) {
    methods["float32"] = [problem] { return spmm_step(problem, DType::kFloat32); };
  } else if (problem.op == "spmm" && !problem.is_blas) {
    methods["unscheduled"] = [problem] {
      return spmm_step(problem, problem.dtype, {.schedule = false});
    };
  }
  return methods;
}

}  // namespace nearhop::benchmark
