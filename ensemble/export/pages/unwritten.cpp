#include "ensemble/export/formats.hpp"
#include "lib/core/fail.hpp"
namespace manyfit {
void write_notebook(const Export&, AtomicFile&) { fail("Not written yet."); }
void write_report(const Export&, AtomicFile&) { fail("Not written yet."); }
}
