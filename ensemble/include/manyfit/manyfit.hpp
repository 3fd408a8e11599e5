// All of manyfit. `Ensemble` goes from a table to predictions; `Stack` is N networks for a graph or a loop of one's
// own.
#pragma once

#include <manyfit/devices.hpp>
#include <manyfit/ensemble.hpp>
#include <manyfit/error.hpp>
#include <manyfit/explain.hpp>
#include <manyfit/export.hpp>
#include <manyfit/graph.hpp>
#include <manyfit/stack.hpp>
#include <manyfit/sweep.hpp>
#include <manyfit/table.hpp>
#include <manyfit/version.hpp>
