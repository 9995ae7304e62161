// Binds include/residua/commands.h for the package in residua/, which users call.
//
// Text that may hold a file's name crosses as bytes or as a path, since a name need not be UTF-8.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <chrono>

#include "residua/commands.h"

namespace {

namespace nb = nanobind;
using namespace residua::commands;

nb::object decoded(const std::string& text) {
  return nb::steal(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
}

nb::list decoded(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(decoded(text));
  return list;
}

/// These are an array's bytes, its type and its shape.
using RawArray = std::tuple<nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig>, std::string,
                            std::vector<std::size_t>>;
/// These are images, their labels, and the names of the labels' columns.
using RawArrays =
    std::optional<std::tuple<RawArray, std::optional<RawArray>, std::vector<std::string>>>;

Array array_of(const RawArray& raw) {
  const auto& [bytes, type, shape] = raw;
  return {std::as_bytes(std::span(bytes.data(), bytes.size())), type, shape};
}

std::optional<Arrays> arrays_of(const RawArrays& raw) {
  if (!raw) return std::nullopt;
  const auto& [images, labels, columns] = *raw;
  return Arrays{array_of(images), labels ? std::optional(array_of(*labels)) : std::nullopt,
                columns};
}

/// A Call that keeps its arrays alive, and whose listener is a Python function.
struct PythonCall {
  PythonCall(const std::map<std::string, std::filesystem::path>& settings, RawArrays given_data,
             RawArrays given_val_data, std::vector<std::filesystem::path> paths, bool print,
             nb::callable function, bool wants_every_event)
      : data(std::move(given_data)),
        val_data(std::move(given_val_data)),
        listener(std::move(function)),
        every_event(wants_every_event),
        call{.settings = {settings.begin(), settings.end()},
             .data = arrays_of(data),
             .val_data = arrays_of(val_data),
             .paths = std::move(paths),
             .listener = [this](const Event& event) { return hear(event); },
             .print = print} {}
  PythonCall(const PythonCall&) = delete;
  PythonCall& operator=(const PythonCall&) = delete;

  // Running the listener also runs Python's signal handlers, which is how Ctrl-C gets through.
  bool hear(const Event& event) {
    // Each wait for the GIL may take 5 ms, which is longer than a GPU's step.
    constexpr std::chrono::milliseconds interval(100);
    const bool is_frequent = event.kind == Event::Kind::step || event.kind == Event::Kind::progress;
    const auto now = std::chrono::steady_clock::now();
    if (is_frequent && !every_event && now - heard_at < interval) return true;
    heard_at = now;
    constexpr std::array kinds{"warning", "progress", "started", "step", "epoch", "checkpoint"};
    const nb::gil_scoped_acquire gil;
    try {
      return nb::cast<bool>(listener(kinds.at(static_cast<std::size_t>(event.kind)),
                                     decoded(event.text), event.done, event.total, event.figures));
    } catch (const nb::python_error& error) {
      // It is kept and not thrown, so that the caller also gets the stopped run's result.
      if (raised.is_none()) raised = nb::borrow(error.value());
      return false;
    }
  }

  RawArrays data;
  RawArrays val_data;
  nb::callable listener;
  bool every_event;
  std::chrono::steady_clock::time_point heard_at;
  nb::object raised = nb::none();
  Call call;
};

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

nb::tuple tuple_of(const Result& result) {
  return nb::make_tuple(result.exit_code, decoded(result.json), decoded(result.summary));
}

/// The array takes over the values, and does not copy them.
nb::tuple tuple_of(Rows rows) {
  auto* values = new std::vector<float>(std::move(rows.values));
  const nb::capsule owner(
      values, [](void* kept) noexcept { delete static_cast<std::vector<float>*>(kept); });
  return nb::make_tuple(
      nb::ndarray<nb::numpy, float>(values->data(), {rows.paths.size(), rows.width}, owner),
      decoded(rows.paths));
}

template <Result (*command)(const Call&)>
nb::tuple run_command(const PythonCall& given) {
  return tuple_of(without_gil([&] { return command(given.call); }));
}

template <auto method>
nb::tuple run_method(const Model& model, const PythonCall& given) {
  return tuple_of(without_gil([&] { return (model.*method)(given.call); }));
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const residua::Error& error) {
  const nb::object kinds = nb::module_::import_("residua._errors").attr("BY_EXIT_CODE");
  const nb::object type = kinds[nb::int_(static_cast<int>(error.kind()))];
  PyErr_SetObject(type.ptr(), decoded(error.what()).ptr());
}

}  // namespace

// NOLINTNEXTLINE(*-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_native, module) {
  using nb::literals::operator""_a;
  // A notebook that is shut down still holds its models, and that is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);

  nb::class_<PythonCall>(module, "Call")
      .def(nb::init<const std::map<std::string, std::filesystem::path>&, RawArrays, RawArrays,
                    std::vector<std::filesystem::path>, bool, nb::callable, bool>(),
           "settings"_a, "data"_a.none(), "val_data"_a.none(), "paths"_a, "print"_a, "listener"_a,
           "every_event"_a)
      .def("take_raised", [](PythonCall& call) { return std::exchange(call.raised, nb::none()); });

  nb::class_<Model>(module, "Model")
      .def("__init__",
           [](Model* model, const std::filesystem::path& weights, const PythonCall& given) {
             without_gil([&] { new (model) Model(weights, given.call); });
           })
      .def("name", &Model::name)
      .def("task", &Model::task)
      .def("classes", [](const Model& model) { return decoded(model.classes()); })
      .def("predict", run_method<&Model::predict>)
      .def("logits", run_method<&Model::logits>)
      .def("embed", run_method<&Model::embed>)
      .def("evaluate", run_method<&Model::evaluate>)
      .def("export_onnx", &Model::export_onnx, nb::call_guard<nb::gil_scoped_release>());

  module.def("train", run_command<train>);
  module.def("bench", run_command<bench>);
  module.def("rank", rank);
  module.def("leave_job", leave_job, nb::call_guard<nb::gil_scoped_release>());
}
