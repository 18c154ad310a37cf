#include <nearhop/engine/check.h>
#include <nearhop/engine/dtype.h>

#include <array>

namespace nearhop {
namespace {

struct Description {
  const char* name;
  std::size_t size;
  bool floating;
};

const Description& describe(DType dtype) {
  static constexpr std::array<Description, 10> kTable{{
      {"bool", 1, false},
      {"int32", 4, false},
      {"int64", 8, false},
      {"float16", 2, true},
      {"bfloat16", 2, true},
      {"float32", 4, true},
      {"float64", 8, true},
      {"int8", 1, false},
      {"complex64", 8, false},
      {"complex128", 16, false},
  }};
  return kTable.at(static_cast<std::size_t>(dtype));
}

}  // namespace

std::string to_string(DType dtype) { return describe(dtype).name; }
std::size_t size_of(DType dtype) { return describe(dtype).size; }
bool is_floating(DType dtype) { return describe(dtype).floating; }

void throw_unsupported(DType dtype, const char* expected) {
  fail("dtype", "expected {}, found {}", expected, dtype);
}

}  // namespace nearhop
