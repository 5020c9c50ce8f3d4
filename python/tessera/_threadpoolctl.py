"""Lets threadpoolctl list and limit Tessera's workers."""

import threadpoolctl

from tessera import _tessera


class TesseraController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "blas"
    internal_api = "tessera"
    filename_prefixes = ("_tessera.",)
    check_symbols = ("tessera_fortran_routine",)

    def get_num_threads(self) -> int:
        return _tessera.get_max_workers()

    def set_num_threads(self, num_threads: int) -> None:
        _tessera.set_max_workers(max(num_threads, 0))

    def get_version(self) -> str:
        return _tessera.version


def register_controller() -> None:
    threadpoolctl.register(TesseraController)
