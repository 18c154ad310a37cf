#include <nearhop/engine/check.h>
#include <nearhop/jobs/embed/method.h>
#include <nearhop/jobs/embed/networks.h>
#include <nearhop/jobs/embed/node2vec.h>
#include <nearhop/jobs/embed/steps.h>

#include <cmath>

namespace nearhop {
namespace {

constexpr std::string_view kWhere = "embed";
using Kind = MethodParameter::Kind;

const EmbedMethod& find_method(std::string_view name) {
  std::vector<std::string_view> names;
  for (const EmbedMethod& method : embed_methods()) names.push_back(method.name);
  return embed_methods()[parse_enum<std::size_t>("embed: method", names, name)];
}

void require_parameter(const EmbedMethod& method, std::string_view name, bool is_file) {
  const auto found = std::ranges::find(method.parameters, name, &MethodParameter::name);
  if (found == method.parameters.end()) {
    std::vector<std::string_view> names(method.parameters.size());
    std::ranges::transform(method.parameters, names.begin(), &MethodParameter::name);
    fail(kWhere, "the method {} has no {}; its parameters are {}", method.name, name,
         fmt::join(names, ", "));
  }
  require((found->kind == Kind::kFile) == is_file, kWhere, "{} must be a {}", name,
          is_file ? "number" : "path");
}

}  // namespace

const std::vector<EmbedMethod>& embed_methods() {
  static const std::vector<EmbedMethod> methods{
      prone_method(),    fastrp_method(), cleora_method(), node2vec_method(),
      deepwalk_method(), sage_method(),   model_method()};
  return methods;
}

const EmbedMethod& settle_method(MethodSettings& settings) {
  const EmbedMethod& method = find_method(settings.method);
  for (const auto& [name, value] : settings.numbers) require_parameter(method, name, false);
  for (const auto& [name, path] : settings.files) require_parameter(method, name, true);
  for (const MethodParameter& parameter : method.parameters) {
    const std::string name(parameter.name);
    if (parameter.kind == Kind::kFile) {
      settings.files.try_emplace(name);
      continue;
    }
    const double value = settings.numbers.try_emplace(name, parameter.default_value).first->second;
    const bool is_whole = parameter.kind == Kind::kWhole;
    require(value >= parameter.low && value <= parameter.high &&
                (!is_whole || value == std::floor(value)),
            kWhere, "{} must be a {}number from {} to {}, found {}", name, is_whole ? "whole " : "",
            parameter.low, parameter.high, value);
  }
  require(settings.device.is_cpu() || method.runs_on_gpu, kWhere,
          "the method {} runs only on the CPU", method.name);
  require_available(settings.device);
  if (method.settle != nullptr) method.settle(settings);
  require(settings.dim >= 1 && settings.dim <= kMaxEmbeddingDim, kWhere,
          "dim must be from 1 to {}, found {}", kMaxEmbeddingDim, settings.dim);
  return method;
}

}  // namespace nearhop
