# Sends Julia's BLAS and LAPACK calls to the drop-in beside this file: julia -L tessera.jl script.jl
#
# Julia looks its routines up by library, through libblastrampoline, so a preload does not reach it.
import Libdl, LinearAlgebra

let BLAS = LinearAlgebra.BLAS, library = Libdl.dlopen(joinpath(@__DIR__, "libtessera_lapack.so"))
    for name in BLAS.get_config().exported_symbols
        routine = Libdl.dlsym(library, name * "64_"; throw_error = false)
        isnothing(routine) || BLAS.lbt_set_forward(name, routine, :ilp64)
    end
end
