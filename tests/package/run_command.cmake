# Runs a command, whose failure ends the test.
macro(run_command)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endmacro()
