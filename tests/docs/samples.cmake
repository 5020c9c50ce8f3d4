# Finds the fenced code blocks of the pages. Needs SOURCE, OUTPUT_DIRECTORY and HAS_MPI.
cmake_minimum_required(VERSION 4.4)

file(REMOVE_RECURSE ${OUTPUT_DIRECTORY})
file(GLOB pages ${SOURCE}/README.md ${SOURCE}/docs/*.md)

# Sets `sample_lines` to the first line numbers of the page's samples whose language matches `language_pattern`, and
# `sample_<line number>` to each one's text. Code holds semicolons, so it cannot be a list's element.
function(extract_samples page language_pattern)
  file(READ ${page} text)
  string(PREPEND text "\n")
  set(line_number 0)
  set(sample_lines "")
  while(text MATCHES "\n *```(${language_pattern})\n")
    set(fence "${CMAKE_MATCH_0}")
    string(FIND "${text}" "${fence}" fence_offset)
    string(LENGTH "${fence}" fence_length)
    math(EXPR sample_offset "${fence_offset} + ${fence_length}")
    string(SUBSTRING "${text}" 0 ${sample_offset} skipped)
    string(SUBSTRING "${text}" ${sample_offset} -1 text)
    string(REGEX REPLACE "[^\n]" "" line_feeds "${skipped}")
    string(LENGTH "${line_feeds}" line_count)
    math(EXPR line_number "${line_number} + ${line_count}")

    string(FIND "${text}" "```" sample_length)
    string(SUBSTRING "${text}" 0 ${sample_length} sample)
    if(HAS_MPI OR NOT sample MATCHES "mpi::|::mpi|mpi\\.hpp|MPI_")
      list(APPEND sample_lines ${line_number})
      set(sample_${line_number} "${sample}" PARENT_SCOPE)
    endif()
  endwhile()
  return(PROPAGATE sample_lines)
endfunction()

# Fails the test, but goes on to the other samples.
function(check_command description)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${OUTPUT_DIRECTORY}
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    message(NOTICE "${output}")
    message(SEND_ERROR "Failed: ${description}")
  endif()
endfunction()
