// What most tests include, parsed once.
#pragma once

#include <filesystem>
#include <fstream>
#include <random>
#include <tessera/tessera.hpp>

#include "algorithms/accuracy/benchmark_problem.hpp"
#include "tests/support/catch.hpp"
