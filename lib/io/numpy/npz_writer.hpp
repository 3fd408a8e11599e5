// Writes what numpy.savez would, with no array that needs pickle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/detail/atomic_file.hpp>

namespace manyfit {

class NpzWriter {
 public:
  explicit NpzWriter(detail::AtomicFile& file) : file_(file) {}

  // Single values, and vectors. Texts are UTF-8.
  void add(const std::string& name, double value);
  void add(const std::string& name, const std::string& text);
  void add(const std::string& name, const std::vector<double>& values);
  void add(const std::string& name, const std::vector<int64_t>& values);
  void add(const std::string& name, const std::vector<std::string>& texts);
  /// The pieces, one after another, are the elements in row-major order.
  void add(const std::string& name, const std::vector<size_t>& shape, std::span<const std::span<const float>> pieces);

  /// Writes the archive's directory.
  void finish();

 private:
  using Bytes = std::span<const std::byte>;

  void add_texts(const std::string& name, const std::vector<size_t>& shape, std::span<const std::string> texts);
  void add_array(const std::string& name, std::string_view type, const std::vector<size_t>& shape,
                 std::vector<Bytes> pieces);

  detail::AtomicFile& file_;
  uint64_t written_ = 0;
  uint64_t arrays_ = 0;
  std::string directory_;
};

}  // namespace manyfit
