/* Included ahead of each of StarPU's sources. */

/* StarPU prints a warning unless its installation directory exists, and a private copy is never installed. */
#undef STARPU_SAMPLING_DIR
#define STARPU_SAMPLING_DIR "/"

/* Only data mapping, which Tessera does not use, calls mktemp. The linker would warn about it in every build. */
#define mktemp mkdtemp

void tessera_between_polls(void);
