#include "lib/engine/cpu/fused/generated/routines.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <utility>

#include "lib/core/vectors.hpp"
#include "lib/engine/cpu/fused/generated/writers.hpp"

namespace manyfit::cpu {

/// One set for each count of vectors that a chunk has had.
class Routines {
 public:
  Routines(const Program& program, int lanes)
      : program_(program), lanes_(lanes), by_vectors_(program.capacity / lanes + 1) {}

  const Routine* for_chunk(int rows, bool continues) {
    std::atomic<const Routine*>& known = by_vectors_[(rows + lanes_ - 1) / lanes_];
    if (known == nullptr) {
      const std::scoped_lock lock(mutex_);
      if (known == nullptr) known = write(rows);
    }
    return known + (continues ? program_.instructions.size() : 0);
  }

 private:
  struct Written {
    explicit Written(int lanes) : code(lanes) {}

    generated::Assembler code;
    std::vector<Routine> routines;  ///< for a first chunk, and then for later ones
  };

  const Routine* write(int rows) {
    generated::Assembler& code = written_.emplace_back(lanes_).code;
    const auto write_one = [&](const generated::Call& call) {
      const size_t entry = code.getSize();
      code.write_routine(call, [&] {
        call.nest.kernel == program::Kernel::map ? write_map(code, call.nest) : write_product(code, call.nest);
      });
      return entry;
    };
    const size_t count = program_.instructions.size();
    std::map<size_t, size_t> entries;
    for (size_t index = 0; index < count; ++index) {
      std::optional call = generated::call_for(program_, program_.instructions[index], rows, lanes_);
      if (!call) continue;
      entries[index] = write_one(*call);
      const bool differs = program_.instructions[index].accumulates && !std::exchange(call->nest.adds, true);
      entries[count + index] = differs ? write_one(*call) : entries[index];
    }

    std::vector<Routine>& routines = written_.back().routines;
    routines.resize(2 * count);
    if (!code.finish()) return routines.data();
    for (const auto& [index, entry] : entries)
      routines[index] = reinterpret_cast<Routine>(code.getCode<uint8_t*>() + entry);
    return routines.data();
  }

  const Program& program_;
  int lanes_;
  std::vector<std::atomic<const Routine*>> by_vectors_;
  std::mutex mutex_;
  std::list<Written> written_;
};

const Routine* routines_for_chunk(Routines* routines, int rows, bool continues) {
  return routines->for_chunk(rows, continues);
}

Routines* routines_of(const std::shared_ptr<const Program>& program, int lanes) {
  static std::mutex mutex;
  // Never freed, since a thread may still be running the code when the process ends.
  static auto& known = *new std::map<std::weak_ptr<const Program>, std::map<int, Routines>, std::owner_less<>>();
  const auto can_gain = [](const program::Instruction& each) {
    return each.kernel == program::Kernel::map || each.kernel == program::Kernel::product;
  };
  if (lanes == 0 || std::ranges::none_of(program->instructions, can_gain)) return nullptr;
  const std::scoped_lock lock(mutex);
  if (!known.contains(program)) std::erase_if(known, [](const auto& entry) { return entry.first.expired(); });
  return &known[program].try_emplace(lanes, *program, lanes).first->second;
}

}  // namespace manyfit::cpu
