// One step of an interior-point method: minimizes x'Hx/2 + g'x subject to A x = b, where H need not be convex.
// H is shifted until the inertia of the KKT matrix shows that the step leads to a minimum.
#include <cstdio>
#include <tessera/tessera.hpp>
#include <vector>

int main() {
  constexpr tessera::Index variables = 3;
  constexpr tessera::Index constraints = 1;
  constexpr tessera::Index n = variables + constraints;
  // The lower triangle of [H A'; A 0], column after column. The constraint is x1 + x2 + x3 = 1.
  std::vector<double> entries{2, 0, 0, 1, /**/ 0, -3, 0, 1, /**/ 0, 0, 1, 1, /**/ 0, 0, 0, 0};
  const tessera::MatrixView<double> kkt{entries.data(), n, n};

  tessera::LDLT<double> factors(kkt);
  for (int shift = 0;; ++shift) {
    const tessera::Inertia inertia = factors.inertia(1e-12);
    std::printf("shift %d: inertia %d, %d, %d\n", shift, static_cast<int>(inertia.positive),
                static_cast<int>(inertia.negative), static_cast<int>(inertia.zero));
    if (inertia == tessera::Inertia{variables, constraints, 0}) break;
    for (tessera::Index i = 0; i < variables; ++i) kkt(i, i) += 1;
    factors.refactor(kkt);
  }

  std::vector<double> step{-1, 0, 2, 1};  // -g, and then b
  factors.solve({step.data(), n, 1});
  std::printf("x = %.3f %.3f %.3f, multiplier %.3f\n", step[0], step[1], step[2], step[3]);
}
