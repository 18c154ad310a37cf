#include <nearhop/engine/copy_kernels.h>
#include <nearhop/engine/gpu/reduce.h>
#include <nearhop/engine/gpu/stored.h>

#include <array>
#include <cstring>

namespace nearhop::gpu {
namespace {

struct Extents {
  template <class Void>
  Typed<Void> typed(BasicMatrixRef<Void> matrix, DType dtype) const {
    return {{matrix.data, rows == 1 ? 0 : matrix.ld}, dtype};
  }
  Typed<const void> input(const Tensor& x) const { return typed(x.matrix(), x.dtype()); }
  Typed<void> output(Tensor& x) const { return typed(x.mutable_matrix(), x.dtype()); }

  std::int64_t rows;
  std::int64_t cols;
};

// Tensors without gaps count as one long row, which packs whatever their width.
template <class... Tensors>
Extents extents_of(const Tensor& first, const Tensors&... others) {
  if (first.is_contiguous() && (others.is_contiguous() && ...)) return {1, first.numel()};
  return {first.rows(), first.cols()};
}

template <class Word>
struct CopyWords {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t i) const {
    to.row<Word>(row)[i] = from.row<Word>(row)[i];
  }
  MatrixRef from;
  MutableMatrixRef to;
};

template <class Word>
struct FillWords {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t i) const {
    to.row<Word>(row)[i] = word;
  }
  Word word;
  MutableMatrixRef to;
};

template <class T, int N>
struct ConvertPacks {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t pack) const {
    store(to.at(row, pack * N), load<N>(from.at(row, pack * N)));
  }
  StoredMatrix<const T, kDownToInt8> from;
  StoredMatrix<T> to;
};

template <class T, int N>
struct AddPacks {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t pack) const {
    const Raw<T, N> first = load_raw<N>(a.at(row, pack * N));
    const Raw<T, N> second = load_raw<N>(b.at(row, pack * N));
    store(sum.at(row, pack * N), first.widened() + second.widened());
  }
  StoredMatrix<const T> a;
  StoredMatrix<const T> b;
  StoredMatrix<T> sum;
};

// dispatch_any(), in a kernel: calls body(T{}).
template <class Body>
__device__ __forceinline__ auto with_type(DType dtype, const Body& body) {
  if (dtype == DType::kBool) return body(false);
  if (dtype == DType::kInt8) return body(std::int8_t{});
  if (dtype == DType::kInt32) return body(std::int32_t{});
  if (dtype == DType::kInt64) return body(std::int64_t{});
  if (dtype == DType::kFloat16) return body(Float16{});
  if (dtype == DType::kBFloat16) return body(BFloat16{});
  return dtype == DType::kFloat32 ? body(0.0F) : body(0.0);
}

// Any conversion, through int64 or double, whichever holds every value of the source's type.
template <class Wide>
struct ConvertAny {
  __device__ __forceinline__ Wide at(std::int64_t row, std::int64_t col) const {
    return with_type(from.dtype,
                     [&](auto of) { return cast<Wide>(from.matrix.row<decltype(of)>(row)[col]); });
  }
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t col) const {
    const Wide value = at(row, col);
    with_type(to.dtype,
              [&](auto of) { to.matrix.row<decltype(of)>(row)[col] = cast<decltype(of)>(value); });
  }
  Typed<const void> from;
  Typed<void> to;
};

template <class Wide>
struct IsMisfit {
  __device__ __forceinline__ bool operator()(std::int64_t i) const {
    const Wide value = conversion.at(i / cols, i % cols);
    return with_type(conversion.to.dtype, [&](auto of) { return !fits<decltype(of)>(value); });
  }
  ConvertAny<Wide> conversion;
  std::int64_t cols;
};

template <class From, class To>
void convert_any(const Context& context, Extents extents, Typed<const void> from, Typed<void> to) {
  using Wide = std::conditional_t<std::is_integral_v<From>, std::int64_t, double>;
  const ConvertAny<Wide> conversion{from, to};
  const std::int64_t cols = extents.cols;
  if constexpr (kMayNotFit<To, From>) {
    if (const auto i = find_first(context, extents.rows * cols, IsMisfit<Wide>{conversion, cols})) {
      convert<To>(fetch(context, from.matrix.row<From>(*i / cols) + *i % cols));
    }
  }
  for_each_cell(context, extents.rows, cols, conversion);
}

bool is_computed_in_float(DType dtype) { return dtype == DType::kFloat32 || is_half(dtype); }

}  // namespace

void copy(const Context& context, const Tensor& from, Tensor& to) {
  const Extents extents = extents_of(from, to);
  const Typed<const void> in = extents.input(from);
  const Typed<void> out = extents.output(to);
  if (in.dtype == out.dtype) {
    const auto run = [&]<class Word>(int values) {
      for_each_cell(context, extents.rows, extents.cols / values,
                    CopyWords<Word>{in_words(in.matrix, values), in_words(out.matrix, values)});
    };
    return dispatch_words(extents.cols, run, in, out);
  }
  if (is_computed_in_float(out.dtype) &&
      (is_computed_in_float(in.dtype) || in.dtype == DType::kInt8)) {
    const auto run = [&]<class T, int N>() {
      for_each_cell(context, extents.rows, extents.cols / N, ConvertPacks<T, N>{in, out});
    };
    return dispatch_stored<kHalvesPerPack>(in.dtype, extents.cols, run, in, out);
  }
  dispatch_any(in.dtype, [&]<class From>() {
    dispatch_any(out.dtype, [&]<class To>() { convert_any<From, To>(context, extents, in, out); });
  });
}

void fill(const Context& context, double value, Tensor& to) {
  const Extents extents = extents_of(to);
  const Typed<void> out = extents.output(to);
  std::array<std::byte, kPackBytes> pattern{};
  dispatch_any(out.dtype, [&]<class T>() {
    const T element = convert<T>(value);
    for (std::size_t i = 0; i < pattern.size(); i += sizeof(T)) {
      std::memcpy(&pattern[i], &element, sizeof(T));
    }
  });
  const auto run = [&]<class Word>(int values) {
    FillWords<Word> kernel{{}, in_words(out.matrix, values)};
    std::memcpy(&kernel.word, pattern.data(), sizeof(Word));
    for_each_cell(context, extents.rows, extents.cols / values, kernel);
  };
  dispatch_words(extents.cols, run, out, out);
}

void add(const Context& context, const Tensor& a, const Tensor& b, Tensor& sum) {
  const Extents extents = extents_of(a, b, sum);
  const Typed<const void> first = extents.input(a);
  const Typed<const void> second = extents.input(b);
  const Typed<void> out = extents.output(sum);
  const auto run = [&]<class T, int N>() {
    for_each_cell(context, extents.rows, extents.cols / N, AddPacks<T, N>{first, second, out});
  };
  dispatch_stored<kHalvesPerPack>(out.dtype, extents.cols, run, first, second, out);
}

}  // namespace nearhop::gpu
