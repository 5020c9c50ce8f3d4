// The free variables of any page's fragments.
#pragma once

#include <iostream>
#include <stdexcept>
#include <tessera/tessera.hpp>
#include <vector>

extern tessera::MatrixView<double> a, b, c, x;
extern std::vector<int> pivots;
extern tessera::Index n;
extern double *device_a, *device_b;
extern int* device_pivots;
extern tessera::device::Stream stream;
