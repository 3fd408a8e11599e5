// A stack's file may come from anywhere.
#include <fstream>

#include "ensemble/stack/file/format.hpp"
#include "tests/ensemble/tables.hpp"
#include "tests/graph/stored_stacks.hpp"

namespace manyfit::test {
namespace {

class SampleFile {
 public:
  SampleFile() { save_stopped_stack(sound_.path); }

  const std::filesystem::path& path() const { return sound_.path; }
  std::string refusal_after(const std::function<void(StoredStack&)>& damage) const {
    StoredStack stored(sound_.path);
    damage(stored);
    stored.write(damaged_.path);
    return refusal_of_stack(damaged_.path);
  }

 private:
  TemporaryFile sound_{"sound.safetensors"};
  TemporaryFile damaged_{"damaged.safetensors"};
};

}  // namespace

TEST_CASE("a stack's description is refused with its cause") {
  const SampleFile file;
  CHECK(file.refusal_after([](StoredStack& /*as it is*/) {}).empty());
  for (const auto& fault :
       std::vector<std::array<const char*, 3>>{{"/format_version", "2", "newer format"},
                                               {"/members", "0", "count of members"},
                                               {"/members", "2000000000", "damaged"},
                                               {"/members", "-1", "whole number"},
                                               {"/graphs", "[]", "no variables"},
                                               {"/graphs/0/variables/1/shape", "[1000000, 2]", "damaged"},
                                               {"/network", "1", "damaged"},
                                               {"/training", "[[0, 0], [2, 0]]", "do not fit together"},
                                               {"/training", "[]", "needs a loss"},
                                               {"/training", "[[2000000000, 0]]", "exactly 2000000000 rows"},
                                               {"/validation", "[]", "without a loss for validation"},
                                               {"/groups", "[0]", "groups do not fit"},
                                               {"/groups", "[0, 255]", "damaged"},
                                               {"/fit/job/steps", R"("7")", "is now 6"},
                                               {"/fit/job", "[1]", "damaged"},
                                               {"/notes", "5", "damaged"}}) {
    CAPTURE(fault[0], fault[1]);
    const auto damage = [&](StoredStack& stored) { stored.json[Json::json_pointer(fault[0])] = Json::parse(fault[1]); };
    CHECK_THAT(file.refusal_after(damage), mentions(fault[2]));
  }
  CHECK_THAT(file.refusal_after([](StoredStack& stored) {
    stored.json.erase("network");
    stored.json["training"] = Json::array();
  }),
             mentions("no program"));
}

TEST_CASE("a stack's tensors must have their shapes") {
  const SampleFile file;
  for (const auto& entry : StoredStack(file.path()).tensors) {
    const std::string& name = entry.first;
    CAPTURE(name);
    CHECK_THAT(file.refusal_after([&](StoredStack& stored) {
      stored.tensors[name] = {entry.second.dtype, {1}, {0}};
    }),
               mentions("damaged"));
    // Those of the optimizer are left out while they are all zeros.
    const bool may_lack = name.ends_with("_moment") || name == "best_weights";
    CHECK(file.refusal_after([&](StoredStack& stored) { stored.tensors.erase(name); }).empty() == may_lack);
  }
}

TEST_CASE("no number in a stack's records leads anywhere but to a refusal or a run") {
  const SampleFile file;
  const auto refusal_with = [&](const char* name, size_t column, double value) {
    return file.refusal_after([&](StoredStack& stored) { stored.tensors[name].values[column] = value; });
  };
  constexpr size_t kPoints = 1;
  CHECK_THAT(refusal_with("fit.members", kPoints, 3), mentions("does not fit its own call"));
  CHECK_THAT(refusal_with("members", offsetof(StoredMember, step) / sizeof(double), 1e15),
             mentions("does not fit its own call"));
  CHECK_THAT(refusal_with("members", offsetof(StoredMember, batch_size) / sizeof(double), 0), mentions("impossible"));
  CHECK_THAT(refusal_with("members", offsetof(StoredMember, optimizer) / sizeof(double), 5), mentions("impossible"));

  int refused = 0;
  for (const auto& [name, columns] :
       {std::pair("members", StoredMember::kColumns), {"fit.members", 5}, {"groups", 2}}) {
    for (size_t column = 0; column < columns; ++column) {
      for (const double value : {-1.0, 0.0, 0.5, 2e9, 1e17, 1e300, double{INFINITY}, double{NAN}})
        refused += refusal_with(name, column, value).empty() ? 0 : 1;
    }
  }
  CHECK(refused > 130);
}

TEST_CASE("a stack's file that is cut short, has a wrong bit or is another kind of file is refused") {
  const SampleFile file;
  std::ifstream stream(file.path(), std::ios::binary);
  const std::string bytes{std::istreambuf_iterator<char>(stream), {}};
  const TemporaryFile damaged("bytes.safetensors");
  const auto refusal_of = [&](const std::string& content) {
    std::filesystem::remove(damaged.path);
    std::ofstream(damaged.path, std::ios::binary) << content;
    return refusal_of_stack(damaged.path);
  };
  for (size_t place = 0; place < bytes.size(); place += 97) {
    CAPTURE(place);
    CHECK_FALSE(refusal_of(bytes.substr(0, place)).empty());
    std::string changed = bytes;
    changed[place] ^= 4;
    // A file need not have a checksum, so its name may be anything.
    if (place - bytes.find("checksum") >= 8) CHECK_FALSE(refusal_of(changed).empty());
  }
  train(make_table(20), quick()).save(damaged.path);
  CHECK_THAT(refusal_of_stack(damaged.path), mentions("not a saved Stack"));
}

}  // namespace manyfit::test
