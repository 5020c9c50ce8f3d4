// Replacing files, writing to streams, and updates from several writers.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tiles/atomic_file.hpp"
#include "tiles/shared_file.hpp"
#include "tiles/write_lock.hpp"

namespace tessera::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

auto make_writer(std::string text) {
  return [text = std::move(text)](std::ostream& stream) { stream << text; };
}

TEST_CASE("A file is replaced atomically") {
  const TemporaryDirectory directory;
  const std::string file = directory.write("file", "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("file", directory.path("link"));

  const auto fail_to_write = [](std::ostream& stream) { (stream << "half").setstate(std::ios::badbit); };
  CHECK_CONTAINS(get_error<std::system_error>([&] { write_file(file, fail_to_write); }), "cannot write " + file);
  CHECK(directory.read("file") == "old");
  CHECK_CONTAINS(get_error<std::system_error>([&] { check_writable(directory.path("no/file")); }), "No such file");
  CHECK_CONTAINS(get_error<std::system_error>([&] { check_writable(directory.root()); }), "Is a directory");
  CHECK_CONTAINS(get_error<std::system_error>([&] { write_file("/dev/full", make_writer("x")); }), "No space left");

  write_file(directory.path("link"), make_writer("new"));
  CHECK(directory.read("file") == "new");
  CHECK(fs::status(file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(directory.file_count() == 2);
}

TEST_CASE("A signal during a write leaves a complete file and no temporary one", "[no-tsan]") {
  const int signal_number = GENERATE(SIGTERM, SIGUSR1);
  const bool is_shared = GENERATE(false, true);
  const TemporaryDirectory directory;
  const std::string file = directory.write("file", "old");
  const auto write_and_signal = [&](std::ostream& stream) {
    stream << "first" << std::flush;
    std::raise(signal_number);
    stream << " second";
  };
  CHECK(run_in_forked_child([&] {
          std::signal(signal_number, SIG_DFL);
          is_shared ? void(update_shared_file(file, write_and_signal)) : write_file(file, write_and_signal);
          return 0;
        }) == 128 + signal_number);
  CHECK((directory.read("file") == "old" || directory.read("file") == "first second"));
  CHECK(directory.file_count() == 1);
}

TEST_CASE("A descriptor's file is written at the descriptor's offset") {
  const TemporaryDirectory directory;
  const int descriptor = open(directory.write("log", "").c_str(), O_WRONLY);
  const std::string path = GENERATE("/dev/fd/", "/proc/self/fd/") + std::to_string(descriptor);
  fs::create_symlink(path, directory.path("link"));
  CHECK(write(descriptor, "1", 1) == 1);
  write_file(path, make_writer("2"));
  write_file(directory.path("link"), make_writer("3"));
  CHECK(write(descriptor, "4", 1) == 1);
  close(descriptor);

  const int read_only = open(directory.path("log").c_str(), O_RDONLY);
  CHECK_THROWS_AS(write_file("/dev/fd/" + std::to_string(read_only), make_writer("5")), std::system_error);
  close(read_only);
  CHECK(directory.read("log") == "1234");
}

TEST_CASE("Concurrent updates of a shared file are all kept, also through a symbolic link") {
  const TemporaryDirectory directory;
  directory.write("counter", "0");
  fs::create_symlink("counter", directory.path("link"));
  const auto increment = [](const std::string& path) {
    for (int update = 0; update < 10; ++update) {
      update_shared_file(
          path,
          [&](std::ostream& file) {
            int count = 0;
            std::ifstream(path) >> count;
            std::this_thread::yield();
            file << count + 1;
          },
          1h);
    }
  };
  {
    std::vector<std::jthread> writers;
    writers.reserve(4);
    for (const char* const name : {"counter", "link", "counter", "link"})
      writers.emplace_back(increment, directory.path(name));
  }
  CHECK(directory.read("counter") == "40");
  CHECK(directory.file_count() == 2);
}

TEST_CASE("After a lock timeout the file is unchanged and the results are beside it") {
  const TemporaryDirectory directory;
  const std::string file = directory.write("p.toml", "old");
  const WriteLock other_writer(file, 0ms);
  REQUIRE(other_writer.owns_lock());
  CHECK_CONTAINS(get_error<std::runtime_error>([&] { update_shared_file(file, make_writer("new"), 0ms); }),
                 "the results are in " + file + ".unmerged");
  CHECK(directory.read("p.toml") == "old");
  CHECK(directory.read("p.toml.unmerged") == "new");
}

TEST_CASE("A file is backed up exactly when a comment would be lost") {
  const auto [old_text, has_comment] = GENERATE(table<std::string, bool>({
      {"# Header.\nx = 1\n", false},
      {"# Header.\nx = 'a # b'\ny = \"a \\\" # b\"\n", false},
      {"# Header.\n# mine\nx = 1\n", true},
      {"# Header. Mine\nx = 1\n", true},
      {"# Head\nx = 1\n", true},
      {"# Header.\nx = 'a\\' # mine", true},
      {"# Header.\nx = '''\na''' # mine\n", true},
  }));
  CAPTURE(old_text);
  const TemporaryDirectory directory;
  const std::string file = directory.write("p.toml", old_text);
  directory.write("p.toml.bak", "an earlier backup");
  const auto write_new_text = make_writer("# Header.\nx = 2\n");
  CHECK(update_shared_file(file, write_new_text).value_or("") == (has_comment ? file + ".bak.2" : ""));
  CHECK_FALSE(update_shared_file(file, write_new_text));
  CHECK(directory.read("p.toml") == "# Header.\nx = 2\n");
  CHECK(directory.read("p.toml.bak") == "an earlier backup");
  CHECK(directory.read("p.toml.bak.2") == (has_comment ? old_text : ""));
}

}  // namespace
}  // namespace tessera::test
