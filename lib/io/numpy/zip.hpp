// As much of the zip format as .npz files use: stored and deflated members, with 64-bit sizes.
// Debian 12's minizip misreads such sizes. libzip cannot say where a stored array lies, and needs OpenSSL.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lib/io/bytes/input_file.hpp"

namespace manyfit {

struct ZipMember {
  std::string name;
  uint16_t method = 0;
  uint32_t crc = 0;
  size_t packed_bytes = 0;
  size_t bytes = 0;
  size_t header_offset = 0;
};

std::vector<ZipMember> list_zip(const InputFile& archive);

struct FileRange {
  std::shared_ptr<const InputFile> file;
  size_t offset = 0;
  size_t length = 0;
};

/// Where a member's content lies, after its checksum is verified: in the archive, or in a scratch file.
FileRange extract(const std::shared_ptr<const InputFile>& archive, const ZipMember& member);

}  // namespace manyfit
