// The extension module tessera._tessera. It is one translation unit, since parsing the headers is most of its build.
#include <nanobind/nanobind.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <tessera/version.hpp>

#include "python/bindings/band.hpp"
#include "python/bindings/device.hpp"
#include "python/bindings/factor_object.hpp"
#include "python/bindings/factorizations.hpp"
#include "python/bindings/product.hpp"
#include "python/bindings/qr.hpp"
#include "python/bindings/solvers.hpp"
#include "scheduler_cfg/environment.hpp"
#include "scheduler_cfg/machine.hpp"
#include "tiles/cuda/module.hpp"

namespace tessera::python {
namespace {

/// Pairs of a label and a value.
nb::list describe_environment() {
  nb::list rows;
  const auto add_row = [&](const char* label, std::string_view value) { rows.append(nb::make_tuple(label, value)); };
  const MachineKey key = MachineKey::current();
  add_row("CPU", key.cpu);
  add_row("Kernels", key.kernels);
  add_row("Cores", std::to_string(Machine::current().cores.size()));
  add_row("Workers", std::to_string(get_max_workers()));
  const cuda::DeviceList& gpus = cuda::get_device_list();
  for (const cuda::DeviceInfo& gpu : gpus.devices) add_row("GPU", gpu.description);
  if (gpus.devices.empty()) add_row("GPU", "none: " + gpus.error_message);
  for (const std::filesystem::path& path : list_profile_locations(std::getenv)) {
    std::error_code ignored_error;
    if (std::filesystem::exists(path, ignored_error)) add_row("Profile", path.native());
  }
  if (const std::string& warnings = Environment::current().warnings; !warnings.empty()) add_row("Warning", warnings);
  return rows;
}

void translate_exception(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const LinAlgError& error) {
    PyErr_SetString(nb::module_::import_("numpy.linalg").attr("LinAlgError").ptr(), error.what());
  }
}

/// Lets None through, so that `Array` reports it instead of nanobind's overload resolution.
template <class Value, class... Parameters>
void define_function(nb::module_& module, const char* name, Value (*function)(Parameters...)) {
  module.def(name, function, std::conditional_t<true, nb::arg, Parameters>().none()...);
}

void define_module(nb::module_& module) {
  nb::register_exception_translator(translate_exception);
  nb::set_leak_warnings(false);  // a daemon thread may hold objects at exit
  module.attr("version") = format_text("{}.{}.{}", TESSERA_VERSION_MAJOR, TESSERA_VERSION_MINOR, TESSERA_VERSION_PATCH);
  module.def("set_max_workers", set_max_workers, nb::arg("count"))
      .def("get_max_workers", get_max_workers)
      .def("release_resources", release_resources, nb::call_guard<ReleasedGil>())
      .def("describe_environment", describe_environment)
      .def("run_on_device", run_on_device, nb::arg(), nb::arg().noconvert(), nb::arg().noconvert().none(),
           nb::arg().noconvert().none(), nb::arg(), nb::arg());
  define_function(module, "solve_system", solve_system);
  define_function(module, "solve_cholesky", solve_cholesky);
  define_function(module, "solve_lu", solve_lu);
  define_function(module, "solve_triangular", solve_triangular);
  define_function(module, "solve_with_report", solve_with_report);
  define_function(module, "invert_array", invert_array);
  define_function(module, "factor_cholesky", factor_cholesky);
  define_function(module, "factor_lu", factor_lu);
  define_function(module, "factor_ldl", factor_ldl);
  define_function(module, "decompose_lu", decompose_lu);
  define_function(module, "compute_determinant", compute_determinant);
  define_function(module, "multiply_arrays", multiply_arrays);
  define_function(module, "factor_pivoted_cholesky", factor_pivoted_cholesky);
  define_function(module, "factor_qr", factor_qr);
  define_function(module, "solve_least_squares", solve_least_squares);
  define_function(module, "solve_general_band", solve_general_band);
  define_function(module, "solve_definite_band", solve_definite_band);
  define_function(module, "factor_definite_band", factor_definite_band);
  nb::class_<QrObject>(module, "QrObject")
      .def(nb::init<nb::handle>(), nb::arg().none())
      .def("get_dtype", &QrObject::get_dtype)
      .def("get_shape", &QrObject::get_shape)
      .def("get_rcond", &QrObject::get_rcond)
      .def("copy_r", &QrObject::copy_r)
      .def("solve", &QrObject::solve)
      .def("apply_q", &QrObject::apply_q)
      .def("append_rows", &QrObject::append_rows);
  nb::class_<FactorObject>(module, "FactorObject")
      .def(nb::init<std::string_view, nb::handle, bool, bool>(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("get_dtype", &FactorObject::get_dtype)
      .def("get_order", &FactorObject::get_order)
      .def("get_info", &FactorObject::get_info)
      .def("copy_factors", &FactorObject::copy_factors)
      .def("copy_pivots", &FactorObject::copy_pivots)
      .def("refactor", &FactorObject::refactor, nb::arg().none())
      .def("append", &FactorObject::append, nb::arg().none())
      .def("update", &FactorObject::update)
      .def("remove", &FactorObject::remove)
      .def("apply", &FactorObject::apply)
      .def("invert", &FactorObject::invert)
      .def("estimate_rcond", &FactorObject::estimate_rcond)
      .def("compute_log_determinant", &FactorObject::compute_log_determinant)
      .def("compute_inertia", &FactorObject::compute_inertia);
}

}  // namespace
}  // namespace tessera::python

// NOLINTNEXTLINE(readability-identifier-naming, performance-unnecessary-value-param): the macro declares these
NB_MODULE(_tessera, module) { tessera::python::define_module(module); }
