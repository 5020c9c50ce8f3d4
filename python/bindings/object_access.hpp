// What the classes that own factors share.
#pragma once

#include "python/bindings/operand.hpp"

namespace tessera::python {

/// The calls in progress on one object. The GIL protects the counts.
struct UserCounts {
  int readers = 0;
  int writers = 0;
};

/// Rejects a modification that is concurrent with another use.
class Usage {
 public:
  Usage(UserCounts& users, bool is_writer) : count_(is_writer ? users.writers : users.readers) {
    if (users.writers > 0 || (is_writer && users.readers > 0))
      throw std::runtime_error("a method that changes the factors cannot run concurrently with another call on them");
    ++count_;
  }
  ~Usage() { --count_; }
  Usage(const Usage&) = delete;
  Usage& operator=(const Usage&) = delete;

 private:
  int& count_;
};

inline nb::object to_dtype(int type) { return nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type))); }

/// Rejects a complex `source` if the factors' `type` is real.
inline Array check_dtype(const char* name, nb::handle source, int type) {
  Array array(source);
  if (PyTypeNum_ISCOMPLEX(get_common_type(array, array)) && !PyTypeNum_ISCOMPLEX(type))
    throw nb::type_error(format_text("{} has dtype {}, but the factors are real", name, array.format_dtype()).c_str());
  return array;
}

inline Operand convert_matrix(const char* name, nb::handle source, int type) {
  Operand matrix(name, check_dtype(name, source, type), type);
  matrix.check_single();
  return matrix;
}

}  // namespace tessera::python
