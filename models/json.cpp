// Architectures and tasks as JSON. Reading is strict, since a file may come from anywhere.
#include <nearhop/models/options.h>
#include <nearhop/models/task.h>

#include <nlohmann/json.hpp>
#include <set>

namespace nearhop {
namespace {

using Json = nlohmann::json;

using Names = std::span<const std::string_view>;
Names names_of(Activation /*any*/) { return kActivationNames; }
Names names_of(Decoder /*any*/) { return kDecoderNames; }
Names names_of(Jk /*any*/) { return kJkNames; }
Names names_of(ModelKind /*any*/) { return kModelKindNames; }
Names names_of(Norm /*any*/) { return kNormNames; }
Names names_of(OutputKind /*any*/) { return kOutputKindNames; }
Names names_of(Reduce /*any*/) { return kReduceNames; }

// Each calls visit(name, member) for each field.
void fields(Architecture& all, const auto& visit) {
  visit("kind", all.kind);
  for_each_option([&](const char* name, auto member, Kinds kinds) {
    if (kinds.contains(all.kind)) visit(name, all.options.*member);
  });
  visit("readout", all.readout);
  visit("links", all.links);
}

void fields(Readout& readout, const auto& visit) {
  visit("pooling", readout.pooling);
  visit("out_channels", readout.out_channels);
  visit("num_layers", readout.num_layers);
  visit("dropout", readout.dropout);
  visit("per_layer", readout.per_layer);
}

void fields(LinkDecoding& links, const auto& visit) {
  visit("decoder", links.decoder);
  visit("num_relations", links.num_relations);
}

void fields(Task& task, const auto& visit) {
  visit("outputs", task.outputs);
  visit("class_labels", task.class_labels);
  visit("node_labels", task.node_labels);
  visit("relation_labels", task.relation_labels);
  visit("target_mean", task.target_mean);
  visit("target_std", task.target_std);
  visit("notes", task.notes);
}

template <class T>
concept Record = std::is_aggregate_v<T>;
template <class T>
concept Optional = requires(T value) { value.has_value(); };

template <class T>
Json write(T value) {  // NOLINT(*value-param): a record's fields are visited as mutable
  if constexpr (std::is_enum_v<T>) {
    return std::string(names_of(value)[static_cast<std::size_t>(value)]);
  } else if constexpr (Optional<T>) {
    return value ? write(*value) : Json();
  } else if constexpr (Record<T>) {
    Json object = Json::object();
    fields(value, [&](const char* name, const auto& field) { object[name] = write(field); });
    return object;
  } else {
    return value;
  }
}

template <class T>
void read(std::string_view name, const Json& json, T& value) {
  const auto expect = [&](bool holds, std::string_view what) {
    require(holds, name, "expected {}, found {}", what,
            json.is_number() ? json.dump() : json.type_name());
  };
  if constexpr (std::is_enum_v<T>) {
    expect(json.is_string(), "a name");
    value = parse_enum<T>(name, names_of(value), json.get_ref<const std::string&>());
  } else if constexpr (Optional<T>) {
    if (!json.is_null()) read(name, json, value.emplace());
  } else if constexpr (Record<T>) {
    expect(json.is_object(), "an object");
    std::set<std::string_view> known;
    fields(value, [&](const char* key, auto& field) {
      known.insert(key);
      if (const auto found = json.find(key); found != json.end()) read(key, *found, field);
    });
    for (const auto& entry : json.items()) {
      require(known.contains(entry.key()), name, "it takes no '{}'", entry.key());
    }
  } else if constexpr (std::is_same_v<T, bool>) {
    expect(json.is_boolean(), "true or false");
    value = json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    expect(json.is_number_unsigned() && std::in_range<T>(json.get<std::uint64_t>()), "a count");
    value = json.get<T>();
  } else if constexpr (std::is_same_v<T, double>) {
    expect(json.is_number(), "a number");
    value = json.get<double>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    expect(json.is_string(), "a string");
    value = json.get<std::string>();
  } else if constexpr (requires { typename T::mapped_type; }) {
    expect(json.is_object(), "an object");
    for (const auto& entry : json.items()) read(name, entry.value(), value[entry.key()]);
  } else {
    expect(json.is_array(), "an array");
    for (const Json& element : json) read(name, element, value.emplace_back());
  }
}

// A label that is not UTF-8 should not cost a trained model its file.
std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class T>
T parse(std::string_view name, std::string_view text) {
  const Json json = Json::parse(text, nullptr, false);
  require(!json.is_discarded(), name, "it is not valid JSON");
  T value;
  read(name, json, value);
  return value;
}

}  // namespace

std::string to_json(const Architecture& architecture) { return text_of(write(architecture)); }
std::string to_json(const Task& task) { return text_of(write(task)); }

Architecture parse_architecture(std::string_view json) {
  return parse<Architecture>("architecture", json);
}

Task parse_task(std::string_view json) { return parse<Task>("task", json); }

}  // namespace nearhop
