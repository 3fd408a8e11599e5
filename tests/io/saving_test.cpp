// Atomic files and safetensors.
#include <csignal>

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <manyfit/detail/atomic_file.hpp>

#include "lib/io/safetensors.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

using detail::AtomicFile;
using detail::check_writable;

namespace fs = std::filesystem;

/// Runs `work` in a child process and returns how that ended: 0, or 1 after an Error, or the signal plus 128.
template <class Work>
int in_child(Work&& work) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      work();
      _exit(0);
    } catch (const Error&) {
      _exit(1);
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

fs::path write_tensors(const Folder& folder) {
  fs::path path = folder.path() / "t.safetensors";
  SafetensorsWriter writer(path, {{"w", DType::F32, {2, 2}}, {"none", DType::F64, {0}}, {"ids", DType::I64, {1}}},
                           {{"a", R"({"checksum":"é"})"}});
  writer.append(std::vector<float>{1});
  writer.append(std::vector<float>{2, 3, 4});
  writer.append(std::vector<int64_t>{-5});
  writer.commit();
  return path;
}

std::string with_header(const std::string& header, size_t data_bytes) {
  return bytes_of<uint64_t>({header.size()}) + header + std::string(data_bytes, '\0');
}

}  // namespace

TEST_CASE("a file is replaced only when it is complete") {
  const Folder folder;
  const fs::path path = folder.write("out", "old");
  permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  AtomicFile(path).write("abandoned");
  CHECK(content_of(path) == "old");

  AtomicFile file(path);
  file.write("new");
  file.write(std::string(1 << 20, '.'));
  CHECK(content_of(path) == "old");
  file.commit();
  CHECK((content_of(path) == "new" + std::string(1 << 20, '.')));
  CHECK(status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(folder.list() == Strings{"out"});
}

TEST_CASE("running out of room, or being killed, leaves the previous file whole") {
  const Folder folder;
  const fs::path path = folder.write("out", "old");
  const bool killed = GENERATE(false, true);
  const int ending = in_child([&] {
    const rlimit room{1000, 1000};
    signal(SIGXFSZ, SIG_IGN);
    if (!killed) setrlimit(RLIMIT_FSIZE, &room);
    AtomicFile file(path);
    file.write(std::string(1 << 20, '.'));
    if (killed) raise(SIGKILL);
    file.commit();
  });
  CHECK(ending == (killed ? 128 + SIGKILL : 1));
  CHECK(content_of(path) == "old");
}

TEST_CASE("a link stays a link, and a device a device") {
  const Folder folder;
  const fs::path real = folder.write("real", "old");
  fs::create_symlink("real", folder.path() / "link");
  for (const fs::path& path : {folder.path() / "link", fs::path("/dev/null")}) {
    AtomicFile file(path);
    file.write("new");
    file.commit();
  }
  CHECK(content_of(real) == "new");
  CHECK(is_symlink(folder.path() / "link"));
  CHECK(fs::is_character_file("/dev/null"));
}

TEST_CASE("a file that may be written but not replaced is copied over") {
  if (geteuid() != 0) {
    WARN("Only root can make a file that is another user's.");
    return;
  }
  const Folder folder;
  const std::string content = GENERATE(std::string("n"), std::string(600'000, 'n'));
  const fs::path path = folder.write("out", "old");
  permissions(folder.path(), fs::perms::all | fs::perms::sticky_bit);
  permissions(path, fs::perms::all);
  CHECK(in_child([&] {
          constexpr uid_t kNobody = 65534;
          if (setuid(kNobody) != 0) _exit(2);
          check_writable(path);
          AtomicFile file(path);
          file.write(content);
          file.commit();
        }) == 0);
  CHECK((content_of(path) == content));
  CHECK(folder.list() == Strings{"out"});
}

TEST_CASE("a file does not take the number of a closed standard stream") {
  const Folder folder;
  CHECK(in_child([&] {
          close(STDERR_FILENO);
          AtomicFile file(folder.path() / "out");
          if (write(STDERR_FILENO, "warning", 7) >= 0) _exit(2);
          file.write("rows");
          file.commit();
        }) == 0);
  CHECK(content_of(folder.path() / "out") == "rows");
}

TEST_CASE("an output that cannot be written, or is an input, is refused beforehand") {
  const Folder folder;
  const std::vector inputs{folder.write("data.csv", "a\n1\n")};
  create_hard_link(inputs[0], folder.path() / "alias");
  CHECK_THROWS_WITH(check_writable(folder.path() / "." / "data.csv", inputs), mentions("also an input"));
  CHECK_THROWS_WITH(check_writable(folder.path() / "alias", inputs), mentions("also an input"));
  CHECK_THROWS_WITH(check_writable(inputs[0], std::vector{folder.path()}), mentions("one of the tables"));
  CHECK_THROWS_WITH(check_writable(folder.path()), mentions("it is a folder"));
  CHECK_THROWS_WITH(check_writable(folder.path() / "no" / "out"), mentions("folder does not exist"));
  CHECK_THROWS_AS(check_writable(inputs[0] / "out"), InputError);
  check_writable(folder.path() / "out", inputs);
  CHECK(folder.list() == Strings{"alias", "data.csv"});
}

TEST_CASE("an archive is an input when one of its arrays is") {
  const Folder folder;
  const fs::path archive = folder.write("z.npz", "");
  CHECK_THROWS_WITH(check_writable(archive, std::vector{folder.path() / "z.npz:X"}), mentions("also an input"));
}

TEST_CASE("tensors and metadata come back as they were written") {
  const Folder folder;
  const fs::path path = write_tensors(folder);
  const SafetensorsReader reader(path);
  CHECK(looks_like_safetensors(path));
  CHECK_FALSE(looks_like_safetensors(folder.write("t.csv", "a,b,c,d,{e}\n")));
  CHECK(reader.metadata().at("a") == R"({"checksum":"é"})");
  CHECK(reader.read<float>("w", {2, 2}) == std::vector<float>{1, 2, 3, 4});
  CHECK(reader.read<int64_t>("ids", {1}) == std::vector<int64_t>{-5});
  std::vector<float> part(2);
  reader.read("w", 1, std::span(part));
  CHECK(part == std::vector<float>{2, 3});

  CHECK(reader.find("b") == nullptr);
  CHECK_THROWS_WITH(reader.read<float>("b", {1}), mentions("lacks the tensor b"));
  CHECK_THROWS_WITH(reader.read<float>("w", {4}), mentions("F32 [2, 2] where F32 [4]"));
  CHECK_THROWS_WITH(reader.read("w", 3, std::span(part)), mentions("too small"));
}

TEST_CASE("a writer refuses too few values and too many") {
  const Folder folder;
  SafetensorsWriter writer(folder.path() / "t", {{"w", DType::F32, {2}}}, {});
  writer.append(std::vector<float>{1});
  CHECK_THROWS_WITH(writer.commit(), mentions("not written in full"));
  CHECK_THROWS_WITH(writer.append(std::vector<float>{2, 3}), mentions("after the last tensor"));
  CHECK_FALSE(exists(folder.path() / "t"));
}

TEST_CASE("no cut and no flipped bit changes what is read") {
  const Folder folder;
  const std::string whole = content_of(write_tensors(folder));
  for (size_t at = 0; at < whole.size(); ++at) {
    INFO("byte " << at);
    CHECK_THROWS_AS(SafetensorsReader(folder.write("cut", whole.substr(0, at))), InputError);
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    CHECK_THROWS_WITH(SafetensorsReader(folder.write("flipped", flipped)), mentions("damaged"));
  }
}

TEST_CASE("a file without a checksum is accepted, if its header is sound") {
  const auto open = [](const std::string& shape, const std::string& offsets, size_t data_bytes) {
    const std::string header = fmt::format(R"({{"w":{{"dtype":"F32","shape":{},"data_offsets":{}}}}})", shape, offsets);
    return SafetensorsReader(Folder().write("t", with_header(header, data_bytes)));
  };
  CHECK(open("[2]", "[0,8]", 8).read<float>("w", {2}) == std::vector<float>{0, 0});
  CHECK_THROWS_WITH(open("[2]", "[4,12]", 12), mentions("gaps"));
  CHECK_THROWS_WITH(open("[3]", "[0,8]", 8), mentions("does not match its size"));
  CHECK_THROWS_WITH(open("[-2]", "[0,8]", 8), mentions("malformed"));
  CHECK_THROWS_WITH(open("[4611686018427387906]", "[0,8]", 8), mentions("does not match its size"));
  CHECK_THROWS_WITH(open("[250000000000]", "[0,1000000000000]", 8), mentions("cut short"));
}

}  // namespace manyfit::test
