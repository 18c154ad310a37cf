#include <nearhop/engine/check.h>
#include <nearhop/engine/context.h>
#include <nearhop/models/given_parameters.h>
#include <nearhop/models/model_file.h>

#include <charconv>

namespace nearhop {
namespace {

constexpr std::string_view kReserved = "nearhop.";
constexpr const char* kVersion = "nearhop.version";
constexpr const char* kArchitecture = "nearhop.architecture";
constexpr const char* kTask = "nearhop.task";
constexpr const char* kScaling = "nearhop.scaling";
constexpr const char* kShift = "nearhop.scaling.shift";
constexpr const char* kFactor = "nearhop.scaling.factor";

// Stops an architecture from taking far more memory than its file could fill. There is one, since
// an allocator must outlive its tensors, and each thread has its own allowance.
class Rationed final : public Allocator {
 public:
  static Rationed& with_allowance(std::int64_t bytes) {
    static auto* const kOnly = new Rationed;
    allowance() = bytes;
    return *kOnly;
  }

  void* allocate(std::int64_t bytes) override {
    require(bytes <= allowance(), "architecture", "it has more weights than the file holds");
    allowance() -= bytes;
    return default_allocator().allocate(bytes);
  }
  void deallocate(void* pointer, std::int64_t bytes) noexcept override {
    default_allocator().deallocate(pointer, bytes);
  }

 private:
  static std::int64_t& allowance() {
    thread_local std::int64_t bytes = 0;
    return bytes;
  }
};

std::vector<NamedTensor> weights_in(const TensorFile& file) {
  std::vector<NamedTensor> weights = file.tensors;
  std::erase_if(weights,
                [](const NamedTensor& named) { return named.name.starts_with(kReserved); });
  return weights;
}

void check_version(const TensorFile& file) {
  const std::string where = file.path.string();
  require<FileError>(file.metadata.contains(kVersion), where,
                     "it is a safetensors file, but not a nearhop model; load_weights() puts bare "
                     "weights into a model that you have built");
  const std::string& text = file.text(kVersion);
  int version = 0;
  const char* const end = text.data() + text.size();
  require<FileError>(std::from_chars(text.data(), end, version).ptr == end && version > 0, where,
                     "its format version must be a positive number, found '{}'", text);
  require<FileError>(version <= kModelFormatVersion, where,
                     "its format version is {}, and this nearhop reads up to {}; upgrade nearhop",
                     version, kModelFormatVersion);
}

std::unique_ptr<Model> build_for(const Architecture& architecture,
                                 std::span<const NamedTensor> weights) {
  // Room for copies that are made on the way, and for a mismatch to be named exactly.
  constexpr std::int64_t kBytesPerWeight = 4 * sizeof(float);
  constexpr std::int64_t kSpareBytes = std::int64_t{4} << 20U;
  std::int64_t allowance = kSpareBytes;
  for (const NamedTensor& weight : weights) allowance += kBytesPerWeight * weight.tensor.numel();
  const ContextScope rationed({Context::current().stream(), Rationed::with_allowance(allowance)});
  const SkipDraws all_are_in_the_file;
  try {
    return make_model(architecture);
  } catch (const OutOfMemory& fault) {
    fail("architecture", "{}", fault.what());
  }
}

Scaler scaler_in(const TensorFile& file) {
  Scaler scaler{parse_scaling(file.text(kScaling))};
  for (const auto& [name, tensor] : file.tensors) {
    if (name == kShift) scaler.shift = tensor;
    if (name == kFactor) scaler.factor = tensor;
  }
  return scaler;
}

}  // namespace

TensorFile pack_model(const Model& model) {
  const std::optional<Architecture> architecture = model.architecture();
  if (!architecture) {
    fail("save_model", "only a built-in model can be rebuilt from a file; use save_weights()");
  }
  const Scaler& scaler = model.scaler();
  TensorFile file{model.state_dict(),
                  {{kVersion, std::to_string(kModelFormatVersion)},
                   {kArchitecture, to_json(*architecture)},
                   {kTask, to_json(model.task())},
                   {kScaling, std::string(name_of(scaler.scaling))}}};
  if (scaler.shift.defined()) file.tensors.push_back({kShift, scaler.shift});
  if (scaler.factor.defined()) file.tensors.push_back({kFactor, scaler.factor});
  return file;
}

std::unique_ptr<Model> unpack_model(const TensorFile& file) {
  check_version(file);
  require<FileError>(file.is_verified || file.path.empty(), file.path.string(),
                     "damaged: it has no checksum");
  const std::vector<NamedTensor> weights = weights_in(file);
  try {
    std::unique_ptr<Model> model = build_for(parse_architecture(file.text(kArchitecture)), weights);
    const auto is_double = [](const NamedTensor& named) {
      return named.tensor.dtype() == DType::kFloat64;
    };
    if (std::ranges::any_of(weights, is_double)) model->to(DType::kFloat64);
    model->load_state_dict(weights);
    model->set_scaler(scaler_in(file));
    model->set_task(parse_task(file.text(kTask)));
    return model;
  } catch (const InvalidArgument& fault) {
    fail<FileError>(file.path.string(), "not a valid model: {}", fault.what());
  }
}

void unpack_weights(Module& module, const TensorFile& file) {
  if (file.metadata.contains(kVersion)) check_version(file);
  try {
    module.load_state_dict(weights_in(file));
  } catch (const InvalidArgument& fault) {
    fail<FileError>(file.path.string(), "its weights do not fit the model: {}", fault.what());
  }
}

void save_model(const Model& model, const std::filesystem::path& path) {
  write_safetensors(pack_model(model), path);
}

std::unique_ptr<Model> load_model(const std::filesystem::path& path, Device device) {
  std::unique_ptr<Model> model = unpack_model(read_safetensors(path));
  model->eval();
  model->set_requires_grad(false);
  // Other threads, on streams of their own, may call it at once.
  run_lasting([&] { model->to(device); });
  return model;
}

void save_weights(const Module& module, const std::filesystem::path& path) {
  write_safetensors({module.state_dict()}, path);
}

void load_weights(Module& module, const std::filesystem::path& path) {
  unpack_weights(module, read_safetensors(path));
}

}  // namespace nearhop
