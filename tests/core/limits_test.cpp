#include "lib/core/limits.hpp"

#include <filesystem>
#include <fstream>
#include <map>

#include <unistd.h>

#include "lib/core/memory.hpp"
#include "lib/core/parallel.hpp"
#include "tests/support/catch.hpp"

namespace manyfit {
namespace {

/// A machine with 24 GB free, whose control groups have these files.
class MockMachine {
 public:
  MockMachine(const std::string& membership, const std::map<std::string, std::string>& files) {
    write("/proc/meminfo", "MemTotal: 30000000 kB\nMemAvailable: 23437500 kB\n");
    write("/proc/self/cgroup", membership);
    for (const auto& [name, text] : files) write("/sys/fs/cgroup/" + name, text);
  }
  MockMachine(const MockMachine&) = delete;
  MockMachine& operator=(const MockMachine&) = delete;
  ~MockMachine() { std::filesystem::remove_all(root); }

  const std::string root = std::filesystem::temp_directory_path() / ("manyfit-machine-" + std::to_string(getpid()));

 private:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
  }
};

}  // namespace

TEST_CASE("control groups without limits leave the machine's memory") {
  const MockMachine machine("4:memory:/job\n1:cpu:/job\n0::/job\n",
                            {{"job/memory.max", "max\n"},
                             {"job/cpu.max", "max 100000\n"},
                             {"memory/job/memory.limit_in_bytes", "9223372036854771712\n"},
                             {"cpu/job/cpu.cfs_quota_us", "-1\n"},
                             {"cpu/job/cpu.cfs_period_us", "100000\n"}});
  CHECK(free_memory(machine.root) == 24'000'000'000);
  CHECK(!cpu_quota(machine.root));
}

TEST_CASE("version 2: the tightest ancestor binds, and shared memory counts but cached files do not") {
  const std::string pod = "kubepods.slice:cri-containerd:ab12";
  const std::string limit = GENERATE("/memory.max", "/memory.high");
  const MockMachine machine("0::/" + pod + "/app\n",
                            {{pod + limit, "300000000\n"},
                             {pod + "/memory.stat", "anon 20000000\nfile 250000000\nshmem 100000000\nanon_thp 0\n"},
                             {pod + "/cpu.max", "150000 100000\n"},
                             {pod + "/app/memory.max", "900000000\n"},
                             {pod + "/app/cpu.max", "400000 100000\n"}});
  CHECK(free_memory(machine.root) == 180'000'000);
  CHECK(cpu_quota(machine.root) == 1.5);
}

TEST_CASE("version 1, in a container that sees its own group at the top") {
  const std::string cpu = GENERATE("cpu", "cpu,cpuacct");
  const MockMachine machine("5:cpuset:/other\n4:memory:/docker/a:b\n3:cpu,cpuacct:/docker/a:b\n",
                            {{"memory/memory.limit_in_bytes", "300000000\n"},
                             {"memory/memory.stat", "rss 1\nshmem 1\ntotal_rss 50000000\ntotal_shmem 10000000\n"},
                             {cpu + "/cpu.cfs_quota_us", "25000\n"},
                             {cpu + "/cpu.cfs_period_us", "50000\n"},
                             {"cpuset/other/cpu.max", "1 100\n"}});
  CHECK(free_memory(machine.root) == 240'000'000);
  CHECK(cpu_quota(machine.root) == 0.5);
}

TEST_CASE("a group above its limit has nothing free") {
  const MockMachine machine("0::/\n", {{"memory.high", "100\n"}, {"memory.stat", "anon 200\n"}});
  CHECK(free_memory(machine.root) == 0);
}

TEST_CASE("a rank takes its share of the node, unless told how many threads") {
  set_node_quota(1, 1000);
  CHECK(available_memory() < free_memory() / 100);
  CHECK(thread_count() == 1);
  with_threads(3, [] {
    std::vector<int> counts(12);
    parallel_for(counts.size(), [&](size_t index, int /*worker*/) { counts[index] = thread_count(); });
    CHECK(counts == std::vector(12, 3));
  });
  set_node_quota(0, 1);
  CHECK(thread_count() == usable_cores());
}

}  // namespace manyfit
