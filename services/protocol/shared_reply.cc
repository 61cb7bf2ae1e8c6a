#include "services/protocol/shared_reply.h"

#include <xxhash.h>

#include <cstdint>
#include <utility>

#include "absl/random/random.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"

namespace gyre {

SharedReply::SharedReply(internal::Reply&& reply) : reply_(std::move(reply)) {
  reply_.clear_number();
  reply_.clear_numbers();
  reply_.clear_index();
  reply_.clear_indexes();
}

const std::string& SharedReply::digest() const {
  if (!digest_.empty()) return digest_;
  std::string encoded(reply_.ByteSizeLong(), '\0');
  {
    google::protobuf::io::ArrayOutputStream array(encoded.data(), static_cast<int>(encoded.size()));
    google::protobuf::io::CodedOutputStream out(&array);
    // Or equal maps would differ in their order.
    out.SetSerializationDeterministic(true);
    reply_.SerializeWithCachedSizes(&out);
  }
  // Users choose the bytes, and must not be able to choose a collision.
  static const auto seed = absl::Uniform<uint64_t>(absl::BitGen());
  const XXH128_hash_t hash = XXH3_128bits_withSeed(encoded.data(), encoded.size(), seed);
  return digest_.assign(reinterpret_cast<const char*>(&hash), sizeof(hash));
}

}  // namespace gyre
