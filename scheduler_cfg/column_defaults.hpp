// The default plan of the routines that work on whole columns: QR, bands and pivoted Cholesky.
#pragma once

#include "scheduler_cfg/defaults.hpp"

namespace tessera {

/// As `count_useful_workers`.
int count_column_workers(const Shape& shape);

/// Whether one panel should take all columns.
bool prefers_single_panel(const Shape& shape, int workers);

/// Before rounding.
double compute_panel_width(const Shape& shape, int workers);

/// The narrowest panel for which the task count stays within `task_limit`.
Index get_min_panel_width(const Shape& shape, Index task_limit);

inline constexpr Index default_qr_ib = 8;

}  // namespace tessera
