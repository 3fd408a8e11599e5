#include "ensemble/export/formats.hpp"
#include "lib/core/fail.hpp"
namespace manyfit {
void write_onnx(const Export&, AtomicFile&) { fail("Not written yet."); }
void write_c_header(const Export&, AtomicFile&) { fail("Not written yet."); }
void write_npz(const Export&, AtomicFile&) { fail("Not written yet."); }
}
