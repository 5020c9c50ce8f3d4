#pragma once

extern tessera::MatrixView<double> new_rows;
