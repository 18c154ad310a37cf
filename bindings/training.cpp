#include <nearhop/engine/check.h>
#include <nearhop/engine/plan.h>
#include <nearhop/jobs/checkpoint.h>
#include <nearhop/jobs/settings.h>
#include <nearhop/jobs/tasks.h>
#include <nearhop/models/clip.h>
#include <nearhop/models/schedule.h>
#include <pybind11/stl/filesystem.h>

#include "data.h"
#include "layer_table.h"
#include "native.h"

namespace nearhop::python {
namespace {

namespace py = pybind11;
using Tensors = std::vector<Tensor>;

std::unique_ptr<Optimizer> make_adam(std::string_view name, const Tensors& parameters, double lr,
                                     double beta1, double beta2, double eps, double weight_decay) {
  const AdamOptions options{lr, beta1, beta2, eps, weight_decay};
  if (name == "AdamW") return std::make_unique<AdamW>(parameters, options);
  if (name == "SparseAdam") return std::make_unique<SparseAdam>(parameters, options);
  return std::make_unique<Adam>(parameters, options);
}

std::unique_ptr<Optimizer> make_sgd(const Tensors& parameters, double lr, double momentum,
                                    double weight_decay, bool nesterov) {
  return std::make_unique<SGD>(parameters, SGDOptions{lr, momentum, weight_decay, nesterov});
}

void bind_optimizers(py::module_& module) {
  py::class_<Optimizer>(module, "Optimizer")
      .def_static("adam", &make_adam)
      .def_static("sgd", &make_sgd)
      .def("add_param_group",
           [](Optimizer& self, const Tensors& parameters, double lr_factor,
              std::optional<double> weight_decay) {
             changing([&] { self.add_param_group(parameters, {lr_factor, weight_decay}); });
           })
      .def("zero_grad", [](Optimizer& self) { changing([&] { self.zero_grad(); }); })
      .def("step", [](Optimizer& self) { changing([&] { self.step(); }); })
      .def("lr", [](const Optimizer& self) { return self.lr(); })
      .def("set_lr", [](Optimizer& self, double lr) { changing([&] { self.set_lr(lr); }); })
      .def("state_dict",
           [](const Optimizer& self, const NamedTensors& names) {
             return to_python(reading([&] { return self.state_dict(from_python(names)); }));
           })
      .def("load_state_dict",
           [](Optimizer& self, const NamedTensors& names, const NamedTensors& state) {
             changing([&] { self.load_state_dict(from_python(names), from_python(state)); });
           });
  module.def("clip_grad_norm", [](const Tensors& parameters, double most) {
    return changing([&] { return clip_grad_norm(parameters, most); });
  });
  module.def("clip_grad_value", [](const Tensors& parameters, double most) {
    changing([&] { clip_grad_value(parameters, most); });
  });
  module.def("step_schedule", &step_schedule);
  module.def("cosine_schedule", &cosine_schedule);
  module.def("warmup_schedule", &warmup_schedule);
}

// The function is lent for each run. Held, it would hide a cycle from the garbage collector.
class PythonPlan {
 public:
  PythonPlan(bool hoist, bool fuse, bool profile)
      : plan_([this] { return with_gil([this] { return function_().cast<Tensors>(); }); },
              {.hoist = hoist, .fuse = fuse, .profile = profile}) {}

  Tensors run(py::handle function) {
    return changing([&] {
      function_ = function;
      return plan_.run();
    });
  }
  std::string describe(bool times) const {
    return reading([&] { return times ? plan_.profile() : plan_.explain(); });
  }

 private:
  py::handle function_;
  Plan plan_;
};

// A module that is written in Python, as the trainer sees it.
class PythonModel final : public Model {
 public:
  PythonModel(const NamedTensors& state, py::handle forward) : forward_(forward) {
    for (const auto& [name, tensor] : state) {
      tensor.requires_grad() ? add_parameter(name, tensor) : add_buffer(name, tensor);
    }
  }

  Tensor forward(const Graph& graph, const Features& x, const ModelInputs& inputs) const override {
    const Pause pause;  // its operators take their own turns, perhaps on other threads
    return with_gil([&] {
      try {
        return forward_(is_training(), Graph(graph), to_python(x), to_python(inputs.edge_attr),
                        to_python(inputs.offsets))
            .cast<Tensor>();
      } catch (const py::error_already_set& error) {
        if (!error.matches(py::module_::import("nearhop._core").attr("CannotPlan"))) throw;
        throw CannotPlan(py::str(error.value()).cast<std::string>());
      }
    });
  }

 private:
  py::handle forward_;
};

py::tuple exported(const EpochReport& epoch) {
  return py::make_tuple(epoch.epoch, epoch.loss, epoch.seconds, epoch.val_loss, epoch.val_score);
}

py::dict exported(const Scores& scores) {
  py::dict all;
  for (const std::string_view name : kMetricNames) {
    if (const auto score = scores[parse_metric(name)]) all[py::cast(name)] = *score;
  }
  return all;
}

py::dict exported(const TrainResult& result) {
  using namespace py::literals;  // NOLINT(*using-namespace*)
  py::list history;
  for (const EpochReport& epoch : result.history) history.append(exported(epoch));
  return py::dict("history"_a = history, "epochs_run"_a = result.epochs_run,
                  "epochs_resumed"_a = result.epochs_resumed, "best_epoch"_a = result.best_epoch,
                  "metric"_a = name_of(result.metric), "loss"_a = result.loss,
                  "train"_a = exported(result.train), "val"_a = exported(result.val),
                  "test"_a = exported(result.test), "epoch_seconds"_a = result.epoch_seconds,
                  "first_epoch_seconds"_a = result.first_epoch_seconds,
                  "is_planned"_a = result.is_planned, "explanation"_a = result.explanation,
                  "profile"_a = result.profile);
}

// `given` must outlive the result.
RunOptions run_options(const py::dict& given) {
  RunOptions options{.executor = parse_enum<Executor>("executor", kExecutorNames,
                                                      given["executor"].cast<std::string>()),
                     .profile = given["profile"].cast<bool>(),
                     .checkpoint = {given["checkpoint"].cast<std::filesystem::path>(),
                                    given["checkpoint_every"].cast<double>()}};
  if (const py::handle callback = given["on_epoch"].ptr(); !callback.is_none()) {
    options.on_epoch = [callback](const EpochReport& epoch) {
      with_gil([&] { callback(exported(epoch)); });
    };
  }
  return options;
}

py::tuple train_recipe(const AnyData& any, const Settings& given, std::string_view device,
                       const py::dict& running) {
  const RunOptions options = run_options(running);
  Settings settings;
  // Nobody else can see the model yet, so this takes no turn.
  TrainedModel trained = without_gil([&] {
    Recipe recipe = choose_recipe(any.data, given);
    if (!device.empty()) recipe.device = Device::parse(device);
    if (recipe.device) require_available(*recipe.device);
    settings = settings_of(recipe, any.data);
    return train(recipe, any.data, options);
  });
  trained.model->set_requires_grad(false);
  return py::make_tuple(any_module(std::move(trained.model)), exported(trained.result), settings);
}

std::unique_ptr<Objective> objective_for(Model& model, const Data& data, const Batching& batching) {
  if (const auto* const nodes = std::get_if<Dataset>(&data)) {
    return node_objective(model, *nodes, batching);
  }
  return graph_objective(model, std::get<GraphCollection>(data), batching);
}

// Trains `builtin`, or else the module whose state and forward pass are given.
py::dict train_model(const AnyModule* builtin, const NamedTensors& state, const py::object& forward,
                     Optimizer& optimizer, const AnyData& any, const py::dict& given) {
  const Batching batching{given["batch_size"].cast<std::int64_t>(),
                          given["fanouts"].cast<std::vector<int>>(),
                          given["seed"].cast<std::uint64_t>()};
  TrainOptions options{.epochs = given["epochs"].cast<int>(),
                       .patience = given["patience"].cast<int>(),
                       .validate_every = given["validate_every"].cast<int>(),
                       .clip = given["clip"].cast<double>(),
                       .run = run_options(given)};
  if (given["precision"].cast<std::string>() == "bf16") options.precision = DType::kBFloat16;
  if (!given["metric"].is_none())
    options.metric = parse_metric(given["metric"].cast<std::string>());
  if (const py::handle schedule = given["schedule"].ptr(); !schedule.is_none()) {
    options.schedule = [schedule](int epoch) {
      return with_gil([&] { return schedule(epoch).cast<double>(); });
    };
  }
  options.run.on_epoch = [report = options.run.on_epoch](const EpochReport& epoch) {
    const Pause pause;
    if (report) report(epoch);
  };
  return exported(changing([&] {
    PythonModel own(state, forward);
    Model& model = builtin != nullptr ? dynamic_cast<Model&>(*builtin->module) : own;
    identify_data(options.run.checkpoint, any.data);
    options.run.checkpoint.identity["the batches"] = fmt::format(
        "{} of [{}] by {}", batching.batch_size, fmt::join(batching.fanouts, ","), batching.seed);
    return train(*objective_for(model, any.data, batching), optimizer, options);
  }));
}

// For each setting: its default, its least and greatest value, and its choices.
py::dict setting_table() {
  py::dict table;
  for (const Setting& setting : all_settings()) {
    const auto& [low, high, choices] = setting.range;
    table[py::cast(setting.name)] = py::make_tuple(
        setting.get({}), low, high, std::vector<std::string>(choices.begin(), choices.end()));
  }
  return table;
}

}  // namespace

void bind_training(py::module_& module) {
  py::register_local_exception<CannotPlan>(module, "CannotPlan", PyExc_ValueError);
  bind_optimizers(module);
  py::class_<PythonPlan>(module, "Plan")
      .def(py::init<bool, bool, bool>())
      .def("run", &PythonPlan::run)
      .def("describe", &PythonPlan::describe);
  module.def("setting_table", &setting_table);
  module.def("train_recipe", &train_recipe);
  module.def("train_model", &train_model);
}

}  // namespace nearhop::python
