# Tunes two ranks, and checks that `compare` then follows the file. Needs MPIRUN, PROGRAMS and SCRATCH.

file(REMOVE_RECURSE ${SCRATCH})
set(ENV{TESSERA_PROFILE} ${SCRATCH}/profile.toml)
set(grids ${SCRATCH}/profile.cluster.toml)

function(expect pattern program)
  execute_process(COMMAND ${MPIRUN} -n 2 ${PROGRAMS}/${program} ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "${program} ${ARGN} did not print \"${pattern}\":\n${output}")
  endif()
endfunction()

expect("slowest link.*dgetrf +40 +[0-9] [^\n]*1 x 1.*zgemm +300 +[0-9].*The grids are in"
  autotune --routines dgetrf,zgemm --sizes 40,300)
file(READ ${grids} text)
string(REGEX REPLACE "cols = [0-9], n = 300, name = \"dgetrf\"[^}]*" "name = \"dgetrf\", n = 300, rows = 1, cols = 2, nb = 40, shares = [2, 1]" text "${text}")
file(WRITE ${grids} "${text}")
expect("dgesv +350 [^\n]*1 x 2, NB 40, shares 2 1.*dposv +350.*cgemm +350" compare --routines dgesv,dposv,cgemm --sizes 350 --rounds 1)

expect("not dsysv" compare --routines dsysv)
expect("has only 2 ranks" compare --grid 2,2)
file(APPEND ${grids} "typo = 1\n")
expect("profile.cluster.toml, line [0-9]+: unknown key \"typo\"" autotune --sizes 40)
