#include <nearhop/engine/gpu/lanes.h>
#include <nearhop/ops/rows/arithmetic.h>

namespace nearhop::gpu {
namespace {

// Rows, in a kernel.
template <class T>
struct Listed {
  template <class Void>
  Listed(const BasicRows<Void>& rows) : matrix(rows), index(rows.index) {}  // NOLINT(*explicit*)

  __device__ __forceinline__ StoredPointer<T> at(std::int64_t i, std::int64_t col) const {
    return matrix.at(index != nullptr ? index[i] : i, col);
  }

  StoredMatrix<T> matrix;
  const std::int64_t* index;
};

template <class Word>
struct CopyRows {
  __device__ __forceinline__ void operator()(std::int64_t i, std::int64_t word) const {
    out.row<Word>(i)[word] = a.row<Word>(i)[word];
  }
  MutableRows out;
  Rows a;
};

template <class T, int N>
struct CombineRows {
  __device__ __forceinline__ void operator()(std::int64_t i, std::int64_t pack) const {
    const std::int64_t col = pack * N;
    const Raw<T, N> first = load_raw<N>(a.at(i, col));
    const auto second = broadcast.read<N>(b.at(i, broadcast.column_for(col)), b.matrix.exists());
    store(out.at(i, col), combined(op, first.widened(), second.widened()));
  }
  Combine op;
  Listed<T> out;
  Listed<const T> a;
  Listed<const T> b;
  Broadcast broadcast;
};

template <class T, int N>
struct DotRows {
  __device__ __forceinline__ void operator()(std::int64_t i, std::int64_t lane) const {
    const LaneGroup group(lanes);
    const std::int64_t head = lane / lanes;
    const StoredPointer<const T> own_a = a.at(i, head * width);
    const StoredPointer<const T> own_b = b.at(i, head * width);
    T total = 0;
    for (std::int64_t col = group.rank() * N; col < width; col += lanes * N) {
      const Raw<T, N> first = load_raw<N>(own_a + col);
      const Raw<T, N> second = load_raw<N>(own_b + col);
      total = add_dot(total, first.widened(), second.widened());
    }
    total = group.sum(total) * scale;
    if (group.rank() == 0) store(out.at(i, head), total);
  }
  StoredMatrix<T> out;
  Listed<const T> a;
  Listed<const T> b;
  T scale;
  std::int64_t width;
  int lanes;
};

void copy_rows(const Context& context, const CombineArgs& args) {
  const auto run = [&]<class Word>(int values) {
    CopyRows<Word> kernel{args.out, args.a};
    kernel.out.matrix = in_words(args.out.matrix, values);
    kernel.a.matrix = in_words(args.a.matrix, values);
    for_each_cell(context, args.count, args.out.cols / values, kernel);
  };
  dispatch_words(args.out.cols, run, args.a, args.out);
}

}  // namespace

void parallel_combine(const Context& context, const CombineArgs& args) {
  if (args.op == Combine::kCopy && args.a.dtype == args.out.dtype) return copy_rows(context, args);
  const Broadcast b(args.b, args.out.cols);
  const auto run = [&]<class T, int N>() {
    for_each_cell(context, args.count, args.out.cols / N,
                  CombineRows<T, N>{args.op, args.out, args.a, args.b, b});
  };
  dispatch_stored(args.dtype, b.run(), run, args.out, args.a, b.packed(args.b));
}

void parallel_dots(const Context& context, const DotsArgs& args) {
  if (args.heads == 0) return;
  const std::int64_t width = args.a.cols / args.heads;
  const Typed<void> out{{args.out, args.heads}, args.dtype};
  const auto run = [&]<class T, int N>() {
    const int lanes = lanes_for(width / N);
    for_each_cell(context, args.count, args.heads * lanes,
                  DotRows<T, N>{out, args.a, args.b, static_cast<T>(args.scale), width, lanes});
  };
  dispatch_stored(args.dtype, width, run, args.a, args.b);
}

}  // namespace nearhop::gpu
