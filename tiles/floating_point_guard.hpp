// Isolation of floating-point exceptions from the host.
#pragma once

#ifdef __SSE2__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tessera {

/// During its lifetime no floating-point exception traps, and afterwards the flags are restored. The kernels compute
/// on whatever the unused lanes of a vector hold, so their exceptions do not reflect the caller's data.
class FloatingPointGuard {
 public:
  FloatingPointGuard(const FloatingPointGuard&) = delete;
  FloatingPointGuard& operator=(const FloatingPointGuard&) = delete;

#ifdef __SSE2__
  // <cfenv> would also save the x87 unit, which takes as long as a tiny factorization.
  FloatingPointGuard() {
    if ((previous_ & _MM_MASK_MASK) != _MM_MASK_MASK) _mm_setcsr(previous_ | _MM_MASK_MASK);
  }
  ~FloatingPointGuard() {
    if (_mm_getcsr() != previous_) _mm_setcsr(previous_);
  }

 private:
  unsigned previous_ = _mm_getcsr();
#else
  FloatingPointGuard() { std::feholdexcept(&previous_); }
  ~FloatingPointGuard() { std::fesetenv(&previous_); }

 private:
  std::fenv_t previous_{};
#endif
};

}  // namespace tessera
