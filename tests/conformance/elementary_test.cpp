// The elementary functions of a map, against the C library's in double precision.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/conformance/graph_problem.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::conformance {
namespace {

struct Elementary {
  const char* name;
  Tensor (*of_tensor)(const Tensor&);
  double (*exact)(double);
  double relative_error;
  double absolute_error = 2 * FLT_MIN;  ///< for results that are flushed to zero
  float largest = INFINITY;             ///< that a result may be, to the last bit
};

Floats arguments() {
  Floats x{0, NAN, INFINITY, -INFINITY, 1, -1, 88.7F, 88.8F, -86.9F, FLT_MAX};
  for (float each = 1e-30F; each<1e30F; each *= each> 1e-3F && each < 1e3F ? 1.01F : 1.7F)
    x.insert(x.end(), {each, -each});
  // Rounding could take a wave's crest past 1.
  for (int i = -200; i <= 200; ++i) x.insert(x.end(), {1.5707964F + 2e-6F * i, 2e-6F * i});
  return x;
}

void check_function(const Backend& backend, const Elementary& function) {
  INFO(backend.label() << ' ' << function.name);
  Graph graph;
  graph.output(function.of_tensor(graph.input("x", {kRows}) * graph.parameter("one", {}, {.mean = 1})));
  StackSpec spec{Network(graph)};
  spec.members.resize(1);
  const auto engine = backend.make(spec);
  engine->initialize();
  const Floats x = arguments();
  Floats y(x.size());
  engine->forward(engine->all_slots(), {x.data(), x.size()}, Mode::predicting, y);
  Floats wrong;
  for (size_t i = 0; i < x.size(); ++i) {
    const double exact = function.exact(x[i]);
    const bool is_near = std::abs(y[i] - exact) <= function.relative_error * std::abs(exact) + function.absolute_error;
    const bool is_right = std::isnan(exact)          ? std::isnan(y[i])
                          : std::isinf(float(exact)) ? y[i] == float(exact)
                                                     : is_near;
    if (!is_right || std::abs(y[i]) > function.largest) wrong.push_back(x[i]);
  }
  CHECK(wrong == Floats());
  CHECK(y[0] == static_cast<float>(function.exact(0)));
}

}  // namespace

TEST_CASE("generated code has the elementary functions right, out to infinity and NaN") {
  const Elementary functions[]{
      {"exp", [](const Tensor& x) { return exp(x); }, [](double x) { return std::exp(x); }, 2e-7},
      {"log", [](const Tensor& x) { return log(x); }, [](double x) { return std::log(x); }, 3e-7},
      {"sin", [](const Tensor& x) { return sin(x); }, [](double x) { return std::sin(x); }, 2e-7, 2e-10, 1},
      {"cos", [](const Tensor& x) { return cos(x); }, [](double x) { return std::cos(x); }, 2e-7, 2e-10, 1},
      {"erf", [](const Tensor& x) { return erf(x); }, [](double x) { return std::erf(x); }, 5e-7, 0, 1},
      {"sigmoid", [](const Tensor& x) { return sigmoid(x); }, [](double x) { return 1 / (1 + std::exp(-x)); }, 3e-7},
      {"floor", [](const Tensor& x) { return floor(x); }, [](double x) { return std::floor(x); }, 0}};
  for (const Backend& backend : candidates()) {
    if (backend.engine != EngineKind::fused || !backend.variant.starts_with("avx")) continue;
    for (const Elementary& function : functions) check_function(backend, function);
  }
}

TEST_CASE("a large angle leaves the values beside it alone, however many are alive") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 3}) * graph.parameter("gain", {3}, {.mean = 1});
  // More values than there are registers, all of which are read again after the sines.
  graph::Tensors terms;
  for (int i = 1; i <= 36; ++i) terms.push_back(x * x + i);
  const Tensor angle = floor(4 * stop_gradient(x)) * 0x1p40;
  Tensor y = sin(angle) + cos(angle);
  for (const Tensor& term : terms) y = y + 1 / term;
  for (const Tensor& term : terms) y = 0.5 * y + 2 / term;
  graph.output(y + sin(angle) - cos(angle));
  graph.loss(mean(square(y)));
  const GraphProblem problem(graph, 37);
  for (const Backend& backend : candidates()) {
    if (!backend.is_gpu()) problem.check(backend);
  }
}

}  // namespace manyfit::conformance
