// cuSPARSE at its best: 32-bit indices, row-major operands unless the case says otherwise, and
// descriptors, buffers, outputs and preprocessing that are kept between calls. Like nearhop, it
// works on the default stream.
#include <cusparse.h>

#include <array>
#include <memory>

#include "methods.h"

namespace nearhop::benchmark {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;
constexpr auto kAsIs = CUSPARSE_OPERATION_NON_TRANSPOSE;

void check(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS) throw Error(cusparseGetErrorString(status));
}

cusparseHandle_t handle() {
  static cusparseHandle_t created = nullptr;
  if (created == nullptr) check(cusparseCreate(&created));
  return created;
}

void* address(Tensor tensor) { return tensor.mutable_matrix().data; }

cudaDataType type_of(const Tensor& values) {
  if (!values.defined() || values.dtype() == DType::kFloat32) return CUDA_R_32F;
  return values.dtype() == DType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
}

// A descriptor that keeps its arrays alive. A sparse one remembers its preprocessing, so no two
// algorithms share one.
using Sparse = std::shared_ptr<cusparseSpMatDescr>;
using Dense = std::shared_ptr<cusparseDnMatDescr>;

// `arrays` are the rows, columns and values.
template <class Create>
Sparse sparse(Create create, std::int64_t nodes, std::int64_t entries, const Results& arrays) {
  cusparseSpMatDescr_t matrix = nullptr;
  check(create(&matrix, nodes, nodes, entries, address(arrays[0]), address(arrays[1]),
               address(arrays[2])));
  return {matrix, [arrays](cusparseSpMatDescr_t used) { cusparseDestroySpMat(used); }};
}

Sparse csr(const Tensor& offsets, const Tensor& src, const Tensor& values) {
  const auto create = [&](auto... first) {
    return cusparseCreateCsr(first..., CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                             CUSPARSE_INDEX_BASE_ZERO, type_of(values));
  };
  return sparse(create, offsets.rows() - 1, src.defined() ? src.rows() : 0,
                {offsets.to(DType::kInt32), src, values});
}

Sparse csr(const Graph& graph, const Tensor& values) {
  return csr(graph.structure().offsets(), graph.structure().src(), values);
}

Sparse coo(const Graph& graph, const Tensor& values) {
  const auto create = [&](auto... first) {
    return cusparseCreateCoo(first..., CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                             type_of(values));
  };
  return sparse(create, graph.num_dst(), graph.num_edges(),
                {graph.edges().dst, graph.structure().src(), values});
}

// In column-major order, the rows of x are the columns.
Dense dense(const Tensor& x, cusparseOrder_t order = CUSPARSE_ORDER_ROW) {
  const bool by_rows = order == CUSPARSE_ORDER_ROW;
  cusparseDnMatDescr_t matrix = nullptr;
  check(cusparseCreateDnMat(&matrix, by_rows ? x.rows() : x.cols(), by_rows ? x.cols() : x.rows(),
                            x.cols(), address(x), type_of(x), order));
  return {matrix, [x](cusparseDnMatDescr_t used) { cusparseDestroyDnMat(used); }};
}

// Never none, because a null buffer turns a call into a question about its size.
std::int64_t words_for(std::size_t bytes) { return static_cast<std::int64_t>(bytes / 4 + 1); }

// call(function, last) gives `function` all the arguments that these three share, and then `last`.
template <class Call, class Measure, class Run>
Step preprocessed(const Call& call, Measure* measure, Run* preprocess, Run* run,
                  const Tensor& out) {
  std::size_t bytes = 0;
  check(call(measure, &bytes));
  const Tensor buffer = Tensor::empty({{words_for(bytes)}}, out.device());
  // It is optional, and not every algorithm has any.
  const cusparseStatus_t status = call(preprocess, address(buffer));
  if (status != CUSPARSE_STATUS_NOT_SUPPORTED) check(status);
  return [=] {
    check(call(run, address(buffer)));
    return Results{out};
  };
}

// Sums are float32 whatever the type, as ours are.
Step spmm_step(const Sparse& a, const Tensor& x, cusparseOrder_t order,
               cusparseSpMMAlg_t algorithm) {
  const Tensor out = Tensor::zeros(x.spec(), x.device());
  const auto call = [=, b = dense(x, order), c = dense(out, order)](auto* function, auto* last) {
    return function(handle(), kAsIs, kAsIs, &kOne, a.get(), b.get(), &kZero, c.get(), CUDA_R_32F,
                    algorithm, last);
  };
  return preprocessed(call, cusparseSpMM_bufferSize, cusparseSpMM_preprocess, cusparseSpMM, out);
}

Step sddmm_step(const Graph& graph, const Tensor& x_src, const Tensor& x_dst) {
  const Tensor out = Tensor::zeros({{graph.num_edges()}}, graph.device());
  const auto call = [a = dense(x_dst), b = dense(x_src), c = csr(graph, out)](auto* function,
                                                                              auto* last) {
    return function(handle(), kAsIs, CUSPARSE_OPERATION_TRANSPOSE, &kOne, a.get(), b.get(), &kZero,
                    c.get(), CUDA_R_32F, CUSPARSE_SDDMM_ALG_DEFAULT, last);
  };
  return preprocessed(call, cusparseSDDMM_bufferSize, cusparseSDDMM_preprocess, cusparseSDDMM, out);
}

// SpGEMM's buffers and result. They can fill the device, so its algorithms share them.
class Workspace {
 public:
  enum Use : std::uint8_t { kWork, kEstimate, kCompute, kOffsets, kSrc, kValues, kUses };

  explicit Workspace(Device device) : device_(device) {}

  Tensor take(Use use, std::int64_t size, DType dtype = DType::kInt32) {
    Tensor& array = arrays_.at(use);
    if (!array.defined() || array.rows() < size) {
      array = {};
      array = Tensor::empty({{size}, dtype}, device_);
    }
    return array.narrow(0, 0, size);
  }
  void* buffer(Use use, std::size_t bytes) { return address(take(use, words_for(bytes))); }

 private:
  Device device_;
  std::array<Tensor, kUses> arrays_;
};

// The whole product, pattern and values, as spgemm() makes it. Its rows come out sorted too.
Results square(const Sparse& a, std::int64_t nodes, cusparseSpGEMMAlg_t algorithm, float chunk,
               Workspace& room) {
  const Tensor offsets = room.take(Workspace::kOffsets, nodes + 1);
  const Sparse c = csr(offsets, {}, {});
  cusparseSpGEMMDescr_t state = nullptr;
  check(cusparseSpGEMM_createDescr(&state));
  const std::shared_ptr<cusparseSpGEMMDescr> owner(state, cusparseSpGEMM_destroyDescr);
  const auto call = [&](auto* function, auto... last) {
    check(function(handle(), kAsIs, kAsIs, &kOne, a.get(), a.get(), &kZero, c.get(), CUDA_R_32F,
                   algorithm, state, last...));
  };

  std::size_t work = 0;
  std::size_t estimate = 0;
  std::size_t compute = 0;
  call(cusparseSpGEMM_workEstimation, &work, nullptr);
  call(cusparseSpGEMM_workEstimation, &work, room.buffer(Workspace::kWork, work));
  if (algorithm == CUSPARSE_SPGEMM_ALG1) {
    call(cusparseSpGEMM_compute, &compute, nullptr);
  } else {
    call(cusparseSpGEMM_estimateMemory, chunk, &estimate, nullptr, nullptr);
    call(cusparseSpGEMM_estimateMemory, chunk, &estimate,
         room.buffer(Workspace::kEstimate, estimate), &compute);
  }
  call(cusparseSpGEMM_compute, &compute, room.buffer(Workspace::kCompute, compute));

  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t entries = 0;
  check(cusparseSpMatGetSize(c.get(), &rows, &cols, &entries));
  const Tensor src = room.take(Workspace::kSrc, entries);
  const Tensor values = room.take(Workspace::kValues, entries, DType::kFloat32);
  check(cusparseCsrSetPointers(c.get(), address(offsets), address(src), address(values)));
  call(cusparseSpGEMM_copy);
  return {offsets, src, values};
}

}  // namespace

Methods cusparse_methods(const Case& problem) {
  const Graph& graph = problem.graph;
  const std::vector<Tensor>& in = problem.operands;
  Methods methods;
  if (problem.op.starts_with("spmm")) {
    const auto order = problem.op == "spmm" ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL;
    // Its int8 product has no scales, and would need int8 weights.
    const DType dtype = problem.dtype == DType::kInt8 ? DType::kFloat16 : problem.dtype;
    const auto add = [&](const std::string& name, cusparseSpMMAlg_t algorithm) {
      methods["cuSPARSE " + name] = [=] {
        const Tensor weight = in.at(1).to(dtype);
        const Sparse a = name.starts_with("COO") ? coo(graph, weight) : csr(graph, weight);
        return spmm_step(a, in.at(0).to(dtype), order, algorithm);
      };
    };
    add("CSR", CUSPARSE_SPMM_ALG_DEFAULT);
    add("CSR 1", CUSPARSE_SPMM_CSR_ALG1);
    add("CSR 2", CUSPARSE_SPMM_CSR_ALG2);
    add("CSR 3", CUSPARSE_SPMM_CSR_ALG3);
    add("COO 1", CUSPARSE_SPMM_COO_ALG1);
    add("COO 2", CUSPARSE_SPMM_COO_ALG2);
    add("COO 3", CUSPARSE_SPMM_COO_ALG3);
    add("COO 4", CUSPARSE_SPMM_COO_ALG4);
  } else if (problem.op == "sddmm") {
    methods["cuSPARSE"] = [=] { return sddmm_step(graph, in.at(0), in.at(1)); };
  } else if (problem.op == "spgemm") {
    const auto room = std::make_shared<Workspace>(graph.device());
    const auto add = [&](const std::string& name, cusparseSpGEMMAlg_t algorithm, float chunk) {
      methods["cuSPARSE " + name] = [=]() -> Step {
        const Sparse a = csr(graph, in.at(0));
        return [=] { return square(a, graph.num_dst(), algorithm, chunk, *room); };
      };
    };
    add("1", CUSPARSE_SPGEMM_ALG1, 1);
    add("2", CUSPARSE_SPGEMM_ALG2, 1);
    // Only this one works in chunks, each a fraction of the products.
    add("3 by 0.5", CUSPARSE_SPGEMM_ALG3, 0.5F);
    add("3 by 0.2", CUSPARSE_SPGEMM_ALG3, 0.2F);
    add("3 by 0.05", CUSPARSE_SPGEMM_ALG3, 0.05F);
  }
  return methods;
}

std::string cusparse_version() {
  int version = 0;
  check(cusparseGetVersion(handle(), &version));
  return "cuSPARSE " + std::to_string(version);
}

}  // namespace nearhop::benchmark
