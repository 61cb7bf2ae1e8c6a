// Values in PostgreSQL's binary format: the arguments of statements, and their rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct pg_result;

namespace gyre::postgres {

// The types' object ids, which PostgreSQL never changes.
enum class Type : uint32_t { kBytes = 17, kInteger = 20, kBytesArray = 1001, kIntegerArray = 1016 };

// Big-endian, so that the bytes sort as the numbers do.
std::string EncodeInteger(uint64_t value);
uint64_t DecodeInteger(std::string_view bytes);

// One column of many rows, which a statement takes apart with unnest.
class Array {
 public:
  void AddNull();
  size_t count() const { return count_; }
  std::string_view encoded() const { return encoded_; }

 protected:
  explicit Array(Type element);
  void AddElement(std::string_view bytes);

 private:
  void AddLength(uint32_t length);

  std::string encoded_;
  uint32_t count_ = 0;
};

// A bigint[]. Integers are stored as their two's complement.
class Integers final : public Array {
 public:
  Integers() : Array(Type::kInteger) {}
  template <typename Range>
  static Integers Of(const Range& values) {
    Integers array;
    for (const uint64_t value : values) array.Add(value);
    return array;
  }
  void Add(uint64_t value) { AddElement(EncodeInteger(value)); }
};

// A bytea[].
class Blobs final : public Array {
 public:
  Blobs() : Array(Type::kBytes) {}
  void Add(std::string_view bytes) { AddElement(bytes); }
};

// It borrows all but an integer.
class Argument {
 public:
  explicit Argument(uint64_t value) : type_(Type::kInteger), owned_(EncodeInteger(value)) {}
  explicit Argument(std::string_view bytes) : type_(Type::kBytes), borrowed_(bytes) {}
  explicit Argument(const Integers& array)
      : type_(Type::kIntegerArray), borrowed_(array.encoded()) {}
  explicit Argument(const Blobs& array) : type_(Type::kBytesArray), borrowed_(array.encoded()) {}

  Type type() const { return type_; }
  // Never a null pointer, which would stand for NULL.
  std::string_view bytes() const { return borrowed_.empty() ? owned_ : borrowed_; }

 private:
  Type type_;
  std::string owned_;
  std::string_view borrowed_;
};

// All the rows of one statement, in memory.
class Rows {
 public:
  explicit Rows(pg_result* result) : result_(result) {}

  // Moves to the first row, or the next. Returns false past the last, and stays there.
  bool Next();
  size_t count() const;
  // How many rows the statement wrote.
  uint64_t changed() const;

  // Of any integer or boolean type. NULL reads as 0, and as no bytes.
  uint64_t Integer(int column) const { return DecodeInteger(Bytes(column)); }
  std::string_view Bytes(int column) const;

 private:
  struct Clearer {
    void operator()(pg_result* result) const;
  };

  std::unique_ptr<pg_result, Clearer> result_;
  int row_ = -1;
};

}  // namespace gyre::postgres
