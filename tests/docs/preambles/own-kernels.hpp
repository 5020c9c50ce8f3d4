#pragma once

extern double *a, *b;
void transpose(const double* source, double* destination, tessera::Index n, tessera::Index rows, tessera::Index cols);
