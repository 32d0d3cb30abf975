// The Forecaster's kernels. Each takes many series, as their records and their rows.
#include "bindings/gil.hpp"
#include "bindings/records.hpp"
#include "bindings/row_views.hpp"
#include "ensemble/fit/fit.hpp"
#include "ensemble/fit/survey.hpp"
#include "ensemble/paths.hpp"

namespace echocast {
namespace ensemble {
namespace {

Library library_of(const py::dict& weights) {
  Library library;
  for (const auto [id, each] : weights)
    library.by_id[id.cast<Index>()] = each.cast<std::shared_ptr<Weights>>();
  return library;
}

Model model_of(std::string_view record, const Library& library) {
  Model model;
  Reader reader(record);
  model.fields(reader);
  expect(reader.is_done(), "a model is longer than its parts");
  model.check(library);
  return model;
}

std::string record_of(Model& model) {
  Writer writer;
  model.fields(writer);
  return std::move(writer.bytes);
}

std::shared_ptr<Weights> make_weights(const Network<double>& network, py::handle readouts) {
  require(!network.maps_inputs, "the network must take its inputs as they are");
  auto weights =
      std::make_shared<Weights>(Weights{network, from_python<std::vector<RowMatrix>>(readouts)});
  for (const RowMatrix& readout : weights->readouts) {
    require(readout.rows() > 0 && readout.cols() == network.units + network.inputs() + 1 &&
                readout.allFinite(),
            "a readout does not fit its network");
  }
  return weights;
}

std::shared_ptr<Plan> make_plan(py::handle object) {
  auto plan = std::make_shared<Plan>(from_python<Plan>(object));
  constexpr Index longest = 1 << 24;
  require(within(plan->seasons, 2, longest) && within({plan->cycle, plan->horizon}, 1, longest) &&
              plan->ahead >= 0 && within(plan->lags, 0, longest) &&
              within(plan->past_lags, 1, longest) && !plan->recipes.empty(),
          "a plan is out of range");
  for (const Recipe& recipe : plan->recipes) {
    const Preparation& how = recipe.preparation;
    require(
        recipe.role >= 0 && recipe.merits.size() &&
            within(how.profiles, 0, length(plan->seasons) - 1) &&
            within(how.differences, 1, longest) && how.differences.size() <= 2 &&
            within({recipe.block}, 1, longest) && (recipe.penalties > 0).all() &&
            (recipe.wiring ? within(recipe.wiring->lags, 1, longest) : !recipe.smoothers.empty()) &&
            (recipe.smoothers.empty() || how.differences.size() == 1),
        "a recipe is out of range");
    for (const Table& variants : recipe.smoothers)
      require(variants.rows() && variants.cols() == 4, "a smoother has four numbers");
  }
  const Recipe& first = plan->recipes[0];
  require(!first.wiring && first.for_dense && first.for_sparse && !first.preparation.log &&
              first.preparation.differences[0] == 1,
          "the first recipe must be the plain smoother");
  return plan;
}

// Calls work(task, panel, library, interrupt) on each (rows, plan, shapes), in turn.
template <class Result, class Work>
std::vector<Result> for_each_task(const py::list& tasks, py::handle shared, const py::dict& weights,
                                  const Work& work) {
  const Library library = library_of(weights);
  const auto panel = from_python<Panel>(shared);
  panel.errors.shape.check();
  require(panel.bonuses.cols() == 2 && panel.effects.variance.size() == panel.effects.mean.size(),
          "a panel is not valid");
  std::vector<RowViews> rows;
  std::vector<std::shared_ptr<Plan>> plans;
  std::vector<Task> all;
  for (const py::handle each : tasks) {
    const auto parts = each.cast<py::tuple>();
    const Plan& plan = *plans.emplace_back(parts[1].cast<std::shared_ptr<Plan>>());
    const Task& task =
        all.emplace_back(Task{{}, {}, &plan, from_python<std::vector<Array>>(parts[2])});
    const RowViews& views = rows.emplace_back(parts[0]);
    require(views.size() > plan.horizon && views.width() >= plan.ahead &&
                task.shapes.size() <= plan.seasons.size() &&
                (!panel.effects.mean.size() || panel.effects.mean.size() == 4 * plan.ahead),
            "a task does not match its plan");
    Events{panel.events, {}}.check(plan.ahead);
  }
  std::vector<Result> results(all.size());
  without_gil([&](Interrupt& interrupt) {
    for (Index at = 0; at < length(all) && !interrupt.requested(); ++at) {
      Task task = std::move(all[at]);
      task.rows = rows[at].copy(rows[at].width(), length(task.plan->seasons),
                                rows[at].size() - task.plan->horizon);
      require(!task.rows.values.isNaN().all(), "a series has no value");
      task.first_clocks = task.rows.clocks.row(0).transpose();
      task.rows.clocks.rowwise() -= task.first_clocks.transpose();
      results[at] = work(task, panel, library, interrupt);
    }
  });
  return results;
}

py::list fit(const py::list& tasks, py::handle shared, const py::dict& weights, int threads,
             Index misses) {
  using Result = std::pair<std::string, Report>;
  auto results = for_each_task<Result>(
      tasks, shared, weights, [=](auto& task, auto& panel, auto& library, auto& interrupt) {
        Fit fit(task, panel, library, threads, interrupt);
        Model model = fit.run(misses);
        return interrupt.stopped() ? Result{} : Result{record_of(model), fit.report};
      });
  py::list list;
  for (auto& [record, report] : results)
    list.append(py::make_tuple(py::bytes(record), to_python(report)));
  return list;
}

py::object survey(const py::list& tasks, py::handle shared, const py::dict& weights,
                  Index samples) {
  require(samples > 0, "samples must be positive");
  auto results = for_each_task<Survey>(
      tasks, shared, weights, [=](auto& task, auto& panel, auto& library, auto& interrupt) {
        return Survey::of(task, panel, library, samples, interrupt);
      });
  return to_python(results);
}

// Calls work(at, model, rows, library) for each series, on threads. No rows may be given.
template <class Work>
void for_each_model(const py::list& records, const py::list& stretches, bool has_values,
                    const py::dict& weights, int threads, const Work& work) {
  require(records.size() == stretches.size() && threads > 0, "each record needs its rows");
  const Library library = library_of(weights);
  std::vector<py::bytes> kept;
  std::vector<std::string_view> bytes;
  std::vector<RowViews> views;
  for (const py::handle record : records)
    bytes.push_back(std::string_view(kept.emplace_back(record.cast<py::bytes>())));
  for (const py::handle rows : stretches) views.emplace_back(rows);
  without_gil([&](Interrupt& interrupt) {
    parallel_for(length(bytes), threads, interrupt, [&](Index at) {
      Model model = model_of(bytes[at], library);
      Rows rows = views[at].copy(model.covariates.width(), length(model.seasons),
                                 has_values ? views[at].size() : 0);
      rows.clocks.rowwise() -= model.first_clocks.transpose();
      work(at, model, rows, library);
    });
  });
}

using Path = Eigen::Map<Array, 0, Eigen::InnerStride<>>;

Path path_of(View<double, 1> view) {
  return {view.data, view.shape[0], Eigen::InnerStride<>(view.strides[0])};
}

py::list observe(const py::list& records, const py::list& rows, const py::dict& weights,
                 int threads) {
  std::vector<std::string> moved(records.size());
  for_each_model(records, rows, true, weights, threads,
                 [&](Index at, Model& model, const Rows& own, const Library& library) {
                   model.observe(library, own, false);
                   moved[at] = record_of(model);
                 });
  py::list list;
  for (const std::string& record : moved) list.append(py::bytes(record));
  return list;
}

py::object one_step(const py::list& records, const py::list& rows, const py::dict& weights,
                    int threads) {
  std::vector<Array> predictions(records.size());
  for_each_model(records, rows, true, weights, threads,
                 [&](Index at, Model& model, const Rows& own, const Library& library) {
                   model.rewind(own);
                   predictions[at] = model.observe(library, own, true);
                 });
  return to_python(predictions);
}

// `result` is (series, columns, steps): the forecast, then a quantile for each of `shares`. The
// first `bounds` of those are the ends of intervals, and never lie on the wrong side of the
// forecast.
void forecast(const py::list& records, const py::list& rows, const py::dict& weights, int threads,
              py::handle given, Index bounds, py::handle result) {
  const auto shares = from_python<Array>(given);
  const auto columns =
      view_of<double, 3>(result, "result", {length(records), 1 + shares.size(), any_size});
  for_each_model(records, rows, false, weights, threads,
                 [&](Index at, Model& model, const Rows& own, const Library& library) {
                   require(own.size() == columns.shape[2], "each series needs a row for each step");
                   const Outlook outlook = model.outlook(library, own);
                   const Array point = model.point(outlook);
                   path_of(columns[at][0]) = point;
                   for (Index column = 0; column < shares.size(); ++column) {
                     Array path = Array::Constant(own.size(), shares[column]);
                     model.quantiles(outlook, path);
                     if (column < bounds && shares[column] < 0.5)
                       path = path.min(model.limits.is_whole ? Array(point.floor()) : point);
                     if (column < bounds && shares[column] > 0.5)
                       path = path.max(model.limits.is_whole ? Array(point.ceil()) : point);
                     path_of(columns[at][1 + column]) = path;
                   }
                 });
}

// `draws` is (series, paths, 1 + steps) standard normal. All but the first of each become values.
void sample(const py::list& records, const py::list& rows, const py::dict& weights, int threads,
            py::handle draws) {
  const auto paths = view_of<double, 3>(draws, "draws", {length(records), any_size, any_size});
  for_each_model(records, rows, false, weights, threads,
                 [&](Index at, Model& model, const Rows& own, const Library& library) {
                   require(own.size() + 1 == paths.shape[2],
                           "each series needs a row for each step");
                   const Outlook outlook = model.outlook(library, own);
                   const Shocks shocks = Shocks::of(model.spread);
                   const Index skipped = std::min<Index>(model.stale, 1 << 20);
                   const Array deviations = shocks.deviations(std::max(own.size(), skipped));
                   for (Index number = 0; number < paths.shape[1]; ++number) {
                     Path whole = path_of(paths[at][number]);
                     Array path = whole.tail(own.size());
                     shocks.to_shares(path, deviations, skipped, whole[0]);
                     model.quantiles(outlook, path);
                     whole.tail(own.size()) = path;
                   }
                 });
}

// Raises for a damaged record. Gives each one's number of covariates, of those known ahead, and its
// seasons.
py::list check_records(const py::list& records, const py::dict& weights) {
  const Library library = library_of(weights);
  py::list facts;
  for (const py::handle record : records) {
    Model model = model_of(std::string_view(record.cast<py::bytes>()), library);
    facts.append(
        py::make_tuple(model.covariates.width(), model.covariates.ahead, to_python(model.seasons)));
  }
  return facts;
}

}  // namespace
}  // namespace ensemble

void bind_ensemble(py::module_& parent) {
  using namespace ensemble;
  py::module_ module = parent.def_submodule("ensemble");
  py::class_<Weights, std::shared_ptr<Weights>>(module, "Weights", py::module_local())
      .def(py::init(&make_weights));
  py::class_<Plan, std::shared_ptr<Plan>>(module, "Plan", py::module_local())
      .def(py::init(&make_plan));
  module.attr("first_holiday_code") = first_holiday_code;
  module.attr("folds") = History::most_folds;
  module.def("fit", fit);
  module.def("survey", survey);
  module.def("stack", [](py::handle given, py::handle start, bool by_squares, Index rounds) {
    const auto misses = from_python<Table>(given);
    const auto logs = from_python<Array>(start);
    require(misses.size() && misses.cols() == logs.size(), "each candidate needs its misses");
    Array bonuses = stacking_bonuses(misses, logs, by_squares, rounds);
    return to_python(bonuses);
  });
  module.def("observe", observe);
  module.def("one_step", one_step);
  module.def("forecast", forecast);
  module.def("sample", sample);
  module.def("check_records", check_records);
  module.def("unpack", [](const py::bytes& record, const py::dict& weights) {
    Model model = model_of(std::string_view(record), library_of(weights));
    Array now = model.blend.weights(model.blend.prior.cols() - 1);
    py::object fields = to_python(model);
    fields["weights"] = to_python(now);
    return fields;
  });
  module.def("pack", [](py::handle fields) {
    auto model = from_python<Model>(fields);
    return py::bytes(record_of(model));
  });
}

}  // namespace echocast
