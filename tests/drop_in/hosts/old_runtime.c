/* Stands for a libstdc++ that defines only the symbol version in old_runtime.map. */
const int old_runtime_marker = 0;
