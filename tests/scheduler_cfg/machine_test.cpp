#include "scheduler_cfg/machine.hpp"

#include "scheduler_cfg/limits.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tiles/format.hpp"

namespace tessera::test {
namespace {

CpuSet cpus(int first, int last) {
  CpuSet set;
  for (int cpu = first; cpu < last; ++cpu) set.set(cpu);
  return set;
}

/// Four NUMA nodes of two L3 caches of four cores, each with two hardware threads.
Machine make_synthetic_machine() {
  const TemporaryDirectory root;
  const auto write = [&](const std::string& name, const std::string& text) {
    root.write("sys/devices/system/" + name, text + '\n');
  };
  const auto list_group = [](int cpu, int size) {
    return format_text("{}-{}", cpu / size * size, cpu / size * size + size - 1);
  };
  write("cpu/online", "0-63");
  write("node/online", "0,1-3");
  for (int cpu = 0; cpu < 64; ++cpu) {
    const std::string directory = format_text("cpu/cpu{}/", cpu);
    write(directory + "topology/thread_siblings_list", format_text("{},{}", cpu & ~1, cpu | 1));
    write(directory + "cache/index2/size", "4096K");
    write(directory + "cache/index2/shared_cpu_list", list_group(cpu, 4));
    write(directory + "cache/index3/shared_cpu_list", list_group(cpu, 8));
    write(format_text("node/node{}/cpulist", cpu / 16), list_group(cpu, 16));
  }
  return Machine::detect(root.root());
}

TEST_CASE("Without sysfs each allowed CPU counts as a core") {
  const TemporaryDirectory root;
  const Machine machine = Machine::detect(root.root());
  CHECK(machine.cores.size() == get_allowed_cpus().count());
  CHECK(machine.l2_bytes == Machine{}.l2_bytes);
}

TEST_CASE("Usable cores are physical and within the mask and the quota") {
  Machine machine = make_synthetic_machine();
  CHECK(machine.l2_bytes == 2 << 20);
  CHECK(machine.count_usable_cores(cpus(0, 64)) == 32);
  CHECK(machine.count_usable_cores(cpus(0, 2) | cpus(21, 24)) == 3);
  machine.quota = 5;
  CHECK(machine.count_usable_cores(cpus(0, 64)) == 5);
  CHECK(machine.count_usable_cores({}) == 1);
}

TEST_CASE("Worker threads get disjoint cores in as few NUMA nodes and L3 caches as possible") {
  const Machine machine = make_synthetic_machine();
  const auto get_assigned_cpus = [&](int thread_count, const CpuSet& allowed) {
    CpuSet used;
    for (const CpuSet& cpu_set : machine.assign_thread_cpus(thread_count, allowed, 18)) {
      CHECK(cpu_set.any());
      CHECK((cpu_set & used).none());
      used |= cpu_set;
    }
    return used;
  };
  const CpuSet callers_core = cpus(18, 20);
  CHECK(get_assigned_cpus(3, cpus(0, 64)) == (cpus(16, 24) ^ callers_core));
  CHECK(get_assigned_cpus(7, cpus(0, 64)) == (cpus(16, 32) ^ callers_core));
  CHECK(get_assigned_cpus(8, cpus(0, 64)) == (cpus(0, 8) | cpus(16, 18) | cpus(20, 32)));
  CHECK(get_assigned_cpus(31, cpus(0, 64)) == (cpus(0, 64) ^ callers_core));
  CHECK(get_assigned_cpus(3, cpus(14, 22) | cpus(48, 56)) == (cpus(16, 18) | cpus(20, 22) | cpus(48, 56)));
  CHECK(machine.assign_thread_cpus(5, cpus(16, 20), 18) == std::vector(5, cpus(16, 20)));
}

TEST_CASE("The tightest limits of cgroup v2 count") {
  const TemporaryDirectory root;
  CHECK_FALSE(get_cpu_quota(root.root()));
  CHECK_FALSE(get_available_memory(root.root()));
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  root.write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  CHECK_FALSE(get_cpu_quota(root.root()));
  CHECK(get_available_memory(root.root()) == 8000 * 1024);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/job/memory.max", "4096\n");
  CHECK(get_cpu_quota(root.root()) == 3);
  CHECK(get_available_memory(root.root()) == 4096);
  root.write("sys/fs/cgroup/job/memory.current", "3000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 2000\ninactive_file 1000\n");
  CHECK(get_available_memory(root.root()) == 2096);
}

TEST_CASE("The limits of cgroup v1 count also where a container sees only its own group") {
  const TemporaryDirectory root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/host/name\n3:memory:/host/name\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  CHECK_FALSE(get_cpu_quota(root.root()));
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
  CHECK(get_cpu_quota(root.root()) == 1);
  CHECK(get_available_memory(root.root()) == 8192);
}

}  // namespace
}  // namespace tessera::test
