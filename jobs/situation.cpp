#include <nearhop/engine/check.h>
#include <nearhop/jobs/read_part.h>
#include <nearhop/jobs/situation.h>

namespace nearhop {
namespace {

enum class TaskKind : std::uint8_t { kNodes, kLinks, kGraphs };

Job job_for(const Data& data, std::string_view task) {
  if (const auto* const nodes = std::get_if<Dataset>(&data)) {
    if (task.empty()) return nodes->y.defined() || nodes->x.defined() ? Job::kNodes : Job::kLinks;
    return parse_enum<TaskKind>("task", kTaskNames, task) == TaskKind::kLinks ? Job::kLinks
                                                                              : Job::kNodes;
  }
  if (std::holds_alternative<GraphCollection>(data)) return Job::kGraphs;
  return std::holds_alternative<KnowledgeGraph>(data) ? Job::kTriples : Job::kRecommendation;
}

ModelKind usual_model(const Data& data, Job job) {
  if (job == Job::kGraphs)
    return std::get<GraphCollection>(data).edge_attr.defined() ? ModelKind::kGine : ModelKind::kGin;
  if (job == Job::kRecommendation) return ModelKind::kLightGcn;
  return job == Job::kTriples ? ModelKind::kRgcn : ModelKind::kGcn;
}

}  // namespace

Situation::Situation(const Data& data, std::string_view task_name, std::string_view model)
    : job(job_for(data, task_name.empty() && model == "lightgcn" ? "links" : task_name)),
      kind(model.empty() ? usual_model(data, job) : parse_model_kind(model)) {
  require(task_name.empty() || task_name == task(), "train",
          "this data is not for the task '{}'; it suits '{}'", task_name, task());
  require(kind != ModelKind::kLightGcn || scores_links(), "train",
          "lightgcn only scores links, and the task is {}", task());
  bool has_edge_features = false;
  bool has_edge_types = job == Job::kTriples;
  if (const auto* const nodes = std::get_if<Dataset>(&data)) {
    if (nodes->x.defined() && nodes->x.cols() > 0 && kind != ModelKind::kLightGcn) x = nodes->x;
    if (nodes->graph.is_part()) require_runs_on_parts(kind);
    has_edge_features = nodes->edge_attr.defined();
    has_edge_types = nodes->edge_type.defined();
    if (job == Job::kNodes) {
      // RGCN classifies the entities of a knowledge graph by their relations alone.
      require(x.defined() || kind == ModelKind::kRgcn, "train", "the dataset has no node features");
      require(nodes->y.defined(), "train",
              "the dataset has no node labels; the task links needs none");
    }
  } else if (const auto* const graphs = std::get_if<GraphCollection>(&data)) {
    require(graphs->y.defined(), "train", "the graphs have no labels");
    if (graphs->node_categories.empty()) x = graphs->x;
    has_edge_features = graphs->edge_attr.defined();
  }
  require(x.defined() || takes(job == Job::kGraphs ? "node_categories" : "num_nodes"), "train",
          "{} needs real-valued node features, and the data has none", name_of(kind));
  require(kind != ModelKind::kGine || has_edge_features, "train",
          "gine needs edge features, and the data has none");
  require(kind != ModelKind::kRgcn || has_edge_types, "train",
          "rgcn needs edge types, and the data has none");
}

std::string_view Situation::task() const {
  if (scores_links()) return "links";
  return job == Job::kNodes ? "nodes" : "graphs";
}

}  // namespace nearhop
