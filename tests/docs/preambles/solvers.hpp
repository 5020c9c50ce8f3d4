#pragma once

extern tessera::MatrixView<double> k, y, new_rows;
void use(const tessera::Result& result, tessera::MatrixView<double> solution);
