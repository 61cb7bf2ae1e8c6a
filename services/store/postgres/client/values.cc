#include "services/store/postgres/client/values.h"

#include <endian.h>
#include <postgresql/libpq-fe.h>

#include <cstdlib>

namespace gyre::postgres {
namespace {

// Where an array's header has its count of elements.
constexpr size_t kCountOffset = 12;

template <typename Integer>
std::string_view BytesOf(const Integer& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

std::string EncodeInteger(uint64_t value) { return std::string(BytesOf(htobe64(value))); }

uint64_t DecodeInteger(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

Array::Array(Type element) {
  // One dimension, no flags, the elements' type, their count, and the first index.
  for (const uint32_t word : {1U, 0U, static_cast<uint32_t>(element), 0U, 1U}) {
    encoded_.append(BytesOf(htobe32(word)));
  }
}

void Array::AddNull() { AddLength(UINT32_MAX); }

void Array::AddElement(std::string_view bytes) {
  AddLength(bytes.size());
  encoded_.append(bytes);
}

void Array::AddLength(uint32_t length) {
  encoded_.append(BytesOf(htobe32(length)));
  encoded_.replace(kCountOffset, sizeof(count_), BytesOf(htobe32(++count_)));
}

bool Rows::Next() {
  if (row_ + 1 == PQntuples(result_.get())) return false;
  ++row_;
  return true;
}

size_t Rows::count() const { return PQntuples(result_.get()); }

uint64_t Rows::changed() const { return std::strtoull(PQcmdTuples(result_.get()), nullptr, 10); }

std::string_view Rows::Bytes(int column) const {
  return {PQgetvalue(result_.get(), row_, column),
          static_cast<size_t>(PQgetlength(result_.get(), row_, column))};
}

void Rows::Clearer::operator()(PGresult* result) const { PQclear(result); }

}  // namespace gyre::postgres
