// The programs' inputs and outputs in shell scripts: redirections, "-", and one file named twice.
#include "scheduler_cfg/profile/profile_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"

namespace tessera::test {
namespace {

constexpr std::string_view a_text = "%%MatrixMarket matrix array real general\n2 2\n4\n0\n0\n16\n";
constexpr std::string_view x_text = "%%MatrixMarket matrix array real general\n2 1\n1\n1\n";

/// Runs `script` in `directory`, with the file a.mtx and a shell function for each program.
ProcessResult run_script(const TemporaryDirectory& directory, const std::string& script) {
  directory.write("a.mtx", std::string(a_text));
  const std::string functions = R"(
    solve() { "$SOLVE" "$@"; }
    compare() { "$COMPARE" --routines dgetrf --rounds 1 "$@"; }
    autotune() { "$AUTOTUNE" --routines sgetrf --sizes 8 --workers 1 --budget 1000000 "$@"; }
    cd "$0" || exit
  )";
  return run_command({"SOLVE=" TESSERA_SOLVE, "COMPARE=" TESSERA_COMPARE, "AUTOTUNE=" TESSERA_AUTOTUNE, "sh", "-c",
                      functions + script, directory.root()});
}

TEST_CASE("An output that is a redirected descriptor keeps what is written before and after") {
  const auto [path, descriptor] = GENERATE(table<std::string, std::string>(
      {{"/dev/stdout", "1"}, {"/dev/stderr", "2"}, {"/dev/fd/3", "3"}, {"log", "1"}, {"-", "1"}}));
  CAPTURE(path);
  const TemporaryDirectory directory;
  CHECK(run_script(directory, "{ echo before >&" + descriptor + " && solve a.mtx -o " + path + " && echo after >&" +
                                  descriptor + "; } " + descriptor + "> log")
            .status == 0);
  CHECK(directory.read("log").starts_with("before\n"));
  CHECK(directory.read("log").ends_with(std::string(x_text) + "after\n"));
}

TEST_CASE("A dash is standard input or output, and the report then goes to standard error") {
  const TemporaryDirectory directory;
  const ProcessResult solved = run_script(directory, "gzip < a.mtx | solve - -o -");
  CHECK(solved.out == x_text);
  CHECK_CONTAINS(solved.err, "backward error");
  CHECK(run_script(directory, "solve a.mtx - -o - < a.mtx").out.ends_with("2 2\n1\n0\n0\n1\n"));
  CHECK(run_script(directory, "solve - - < a.mtx").status == 2);
  CHECK_CONTAINS(run_script(directory, "echo | solve -").err, "standard input, line 1");

  for (const auto& [flag, start] : {std::pair("--csv", "routine,n,"),
                                    {"--html", "<!DOCTYPE"},
                                    {"--trace", "{\"traceEvents"},
                                    {"--dot", "digraph"}}) {
    CAPTURE(flag);
    CHECK(run_script(directory, std::string("compare --matrix - ") + flag + " - < a.mtx").out.starts_with(start));
  }
  CHECK(run_script(directory, "autotune -o - > p.toml").status == 0);
  CHECK(ProfileFile::read(directory.path("p.toml")).machines.at(0).tables.contains({"sgetrf", 1}));
  CHECK(directory.file_count() == 2);
}

TEST_CASE("An output that is an input or another output is refused under any name") {
  const std::string script =
      GENERATE("compare --sizes 4 --csv out --html ./out", "compare --sizes 4 --trace out --dot \"$PWD/out\"",
               "ln -s out link && compare --sizes 4 --csv link --dot out",
               "ln -s . link && compare --sizes 4 --html link/out --trace out", "compare --sizes 4 --csv - --html -",
               "compare --sizes 4 --csv - --dot /dev/stdout", "compare --matrix a.mtx --csv ./a.mtx",
               "export TESSERA_PROFILE=a.mtx && compare --sizes 4 --csv a.mtx", "ln a.mtx link && solve a.mtx -o link",
               "solve - -o a.mtx < a.mtx", "solve a.mtx -o - >> a.mtx");
  CAPTURE(script);
  const TemporaryDirectory directory;
  const ProcessResult result = run_script(directory, script);
  CHECK(result.status == 1);
  CHECK_CONTAINS(result.err, "is also an input or another output");
  CHECK(directory.read("a.mtx") == a_text);
  CHECK_FALSE(std::filesystem::exists(directory.path("out")));
}

TEST_CASE("solve takes B as a vector object or as one row") {
  const TemporaryDirectory directory;
  directory.write("b.mtx", std::string("%%MatrixMarket ") + GENERATE("vector array real general\n2\n4\n16\n",
                                                                     "vector coordinate real general\n2 2\n2 16\n1 4\n",
                                                                     "matrix array real general\n1 2\n4\n16\n"));
  CHECK(run_script(directory, "solve a.mtx b.mtx -o -").out == x_text);
}

TEST_CASE("The tuner backs up a profile with the user's comments once") {
  const TemporaryDirectory directory;
  const std::string text = "format = 1 # measured on the login node\n";
  directory.write("p.toml", text);
  CHECK_CONTAINS(run_script(directory, "autotune -o p.toml && autotune -o p.toml").out, "is kept as p.toml.bak\n");
  CHECK(directory.read("p.toml.bak") == text);
  CHECK(directory.file_count() == 4);  // with a.mtx and the history
}

TEST_CASE("compare fails if the vendor's buffers exceed the address space limit", "[limits]") {
  const TemporaryDirectory directory;
  const std::string mode = GENERATE("--workers 16", "--workers 16 --survey", "--scaling 16");
  const ProcessResult result = run_script(directory, "ulimit -v 1000000 && compare --sizes 500 " + mode);
  CHECK(result.status == 1);
  // With many cores the vendor does not even load.
  CHECK((contains(result.err, "raise ulimit -v") || contains(result.err, "too little memory to load")));
}

}  // namespace
}  // namespace tessera::test
