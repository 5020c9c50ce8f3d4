#pragma once

double entry(tessera::Index row, tessera::Index col);

#ifdef MPI_VERSION
extern int argc, provided, nprow, npcol, desca[9];
extern char** argv;
extern double* local_a;
extern MPI_Comm communicator;
extern tessera::MatrixView<double> b_on_rank_0, x_on_rank_0;
#endif
