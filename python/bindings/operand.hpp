// NumPy arrays as stacks of matrices.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <tessera/matrix_view.hpp>
#include <vector>

#include "tiles/format.hpp"
#include "tiles/scalar.hpp"

namespace tessera::python {

namespace nb = nanobind;

/// The module translates it to `numpy.linalg.LinAlgError`. The factor objects throw it too.
using LinAlgError = std::domain_error;

using Extents = std::span<const npy_intp>;

inline std::string join_extents(Extents extents) {
  std::string text;
  for (const npy_intp extent : extents) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return text;
}

class Array {
 public:
  Array() = default;

  /// As `numpy.asarray`. NumPy is imported only now, so that a script can still set its variables.
  explicit Array(nb::handle source) {
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    *this = steal(PyArray_CheckExact(source.ptr())
                      ? source.inc_ref().ptr()
                      : PyArray_FromAny(source.ptr(), nullptr, 0, 0, NPY_ARRAY_ENSUREARRAY, nullptr));
  }

  /// Uninitialized. NumPy requests huge pages for a large one.
  static Array allocate(int type, Extents shape, Layout layout = Layout::row_major) {
    return steal(PyArray_EMPTY(static_cast<int>(shape.size()), shape.data(), type, layout == Layout::column_major));
  }

  [[nodiscard]] Array convert(int type, int flags) const {
    return steal(PyArray_FromArray(get(), PyArray_DescrFromType(type), flags | NPY_ARRAY_FORCECAST));
  }

  [[nodiscard]] const nb::object& object() const { return object_; }
  [[nodiscard]] PyArrayObject* get() const { return reinterpret_cast<PyArrayObject*>(object_.ptr()); }
  [[nodiscard]] int type() const { return PyArray_TYPE(get()); }
  [[nodiscard]] int rank() const { return PyArray_NDIM(get()); }
  [[nodiscard]] Extents shape() const { return {PyArray_DIMS(get()), static_cast<std::size_t>(rank())}; }
  [[nodiscard]] Extents strides() const { return {PyArray_STRIDES(get()), static_cast<std::size_t>(rank())}; }
  [[nodiscard]] std::string format_shape() const { return "(" + join_extents(shape()) + (rank() == 1 ? ",)" : ")"); }
  [[nodiscard]] std::string format_dtype() const { return nb::str(nb::handle(nb::getattr(object_, "dtype"))).c_str(); }

 private:
  static Array steal(PyObject* object) {
    if (object == nullptr) throw nb::python_error();
    Array array;
    array.object_ = nb::steal(object);
    return array;
  }

  nb::object object_;
};

constexpr bool is_scalar_type(int type) {
  return type == NPY_FLOAT || type == NPY_DOUBLE || type == NPY_CFLOAT || type == NPY_CDOUBLE;
}

constexpr bool is_single_precision(int type) { return type == NPY_FLOAT || type == NPY_CFLOAT; }

/// Calls `body(T{})` for NumPy's type number of T.
template <class Body>
void with_scalar_type(int type, const Body& body) {
  with_scalar(type == NPY_FLOAT ? 's' : type == NPY_DOUBLE ? 'd' : type == NPY_CFLOAT ? 'c' : 'z', body);
}

/// As in `numpy.linalg`, integers and booleans count as float64.
inline int get_common_type(const Array& a, const Array& b) {
  for (const Array* const array : {&a, &b}) {
    const int type = array->type();
    if (is_scalar_type(type) || PyTypeNum_ISINTEGER(type) || type == NPY_BOOL) continue;
    throw nb::type_error(format_text("dtype {} is not supported: expected float32, float64, complex64, complex128, an "
                                     "integer or bool",
                                     array->format_dtype())
                             .c_str());
  }
  const bool is_single = is_single_precision(a.type()) && is_single_precision(b.type());
  if (PyTypeNum_ISCOMPLEX(a.type()) || PyTypeNum_ISCOMPLEX(b.type())) return is_single ? NPY_CFLOAT : NPY_CDOUBLE;
  return is_single ? NPY_FLOAT : NPY_DOUBLE;
}

/// An array whose last `core_rank` axes are a matrix, a column or a scalar. The other axes are the batch.
/// Its members remain valid without the GIL.
struct Operand {
  Array array;
  const char* name = "";
  int core_rank = 2;
  /// Whether `array` is a converted copy, which may be overwritten.
  bool is_temporary = false;
  std::byte* data = nullptr;
  Index entry_bytes = 0;
  Index rows = 0;
  Index cols = 0;
  Index ld = 0;
  Layout layout = Layout::row_major;
  std::vector<npy_intp> batch_shape;
  /// In entries.
  std::vector<npy_intp> batch_strides;

  Operand() = default;

  /// Copies `source` only for another dtype, or for strides that no `MatrixView` has.
  Operand(const char* parameter_name, const Array& source, int type, int min_rank = 2)
      : array(source), name(parameter_name), core_rank(min_rank) {
    if (source.rank() < core_rank) {
      throw LinAlgError(format_text("{} has shape {}, but must have at least {} dimension{}", name,
                                    source.format_shape(), core_rank, core_rank == 1 ? "" : "s"));
    }
    if (source.type() != type || !PyArray_ISBEHAVED_RO(source.get())) array = source.convert(type, NPY_ARRAY_ALIGNED);
    if (!read_layout()) {
      array = array.convert(type, NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY);
      read_layout();
    }
    is_temporary = array.get() != source.get() && PyArray_CHKFLAGS(array.get(), NPY_ARRAY_OWNDATA);
  }

  template <class T>
  [[nodiscard]] MatrixView<T> view() const {
    return {reinterpret_cast<T*>(data), rows, cols, ld, layout};
  }

  [[nodiscard]] bool can_overwrite(bool is_permitted) const {
    return batch_shape.empty() && (is_temporary || (is_permitted && PyArray_ISWRITEABLE(array.get())));
  }

  /// Compares the address ranges of the first matrices.
  [[nodiscard]] bool may_overlap(const Operand& other) const {
    return std::less()(data, other.get_end()) && std::less()(other.data, get_end());
  }

  void check_square() const {
    if (rows == cols) return;
    throw LinAlgError(
        format_text("{} has shape {}, but its last 2 dimensions must be square", name, array.format_shape()));
  }

  void check_single() const {
    if (batch_shape.empty()) return;
    throw std::invalid_argument(format_text("{} has shape {}, but must not be a stack", name, array.format_shape()));
  }

  void check_row_count(Index expected_rows) const {
    if (rows == expected_rows) return;
    throw std::invalid_argument(
        format_text("{} has shape {}, but must have {} rows", name, array.format_shape(), expected_rows));
  }

 private:
  [[nodiscard]] std::byte* get_end() const {
    return data + ld * (layout == Layout::column_major ? cols : rows) * entry_bytes;
  }

  /// Returns false if the strides are unsupported.
  bool read_layout() {
    const Extents shape = array.shape();
    const std::size_t batch_rank = shape.size() - core_rank;
    data = static_cast<std::byte*>(PyArray_DATA(array.get()));
    entry_bytes = PyArray_ITEMSIZE(array.get());
    std::array<npy_intp, NPY_MAXDIMS + 2> strides;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const npy_intp bytes = shape[axis] > 1 ? array.strides()[axis] : 0;
      if (bytes < 0 || bytes % entry_bytes != 0) return false;
      strides[axis] = bytes / entry_bytes;
    }
    batch_shape.assign(shape.begin(), shape.begin() + batch_rank);
    batch_strides.assign(strides.begin(), strides.begin() + batch_rank);
    rows = core_rank > 0 ? shape[batch_rank] : 1;
    cols = core_rank > 1 ? shape[batch_rank + 1] : 1;
    const bool is_empty = std::ranges::contains(shape, 0);  // NumPy then sets all strides to 0
    const auto try_layout = [&](Layout candidate, Index length, std::size_t axis, Index line_count,
                                std::size_t line_axis) {
      layout = candidate;
      ld = line_count <= 1 || is_empty ? std::max<Index>(1, length) : strides[line_axis];
      return is_empty || ((length == 1 || strides[axis] == 1) && ld >= length);
    };
    return try_layout(Layout::column_major, rows, batch_rank, cols, batch_rank + 1) ||
           try_layout(Layout::row_major, cols, batch_rank + 1, rows, batch_rank);
  }
};

inline Operand make_matrix(const char* name, nb::handle source) {
  const Array array(source);
  return {name, array, get_common_type(array, array)};
}

inline Operand make_square_matrix(const char* name, nb::handle source) {
  Operand matrix = make_matrix(name, source);
  matrix.check_square();
  return matrix;
}

/// B is a vector only if it has exactly one dimension.
inline Operand make_right_hand_side(const Array& source, int type, Index order) {
  Operand b("b", source, type, source.rank() < 2 ? 1 : 2);
  b.check_row_count(order);
  return b;
}

/// The operands of A X = B, converted to one dtype.
struct System {
  Operand a;
  Operand b;

  System(const char* a_name, nb::handle a_source, nb::handle b_source, bool is_square = true) {
    const Array a_array(a_source);
    const Array b_array(b_source);
    const int type = get_common_type(a_array, b_array);
    a = Operand(a_name, a_array, type);
    if (is_square) a.check_square();
    b = make_right_hand_side(b_array, type, a.rows);
  }
};

}  // namespace tessera::python
