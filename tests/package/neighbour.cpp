// Another library in the process that uses oneTBB, and links it by its plain name.
#include <atomic>

#include <dlfcn.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/version.h>

extern "C" int sum_below(int end) {
  std::atomic<int> sum = 0;
  tbb::parallel_for(0, end, [&](int i) { sum += i; });
  return sum;
}

/// The file that answers this library's calls.
extern "C" const char* onetbb_file() {
  Dl_info place{};
  dladdr(TBB_runtime_version(), &place);
  return place.dli_fname;
}
