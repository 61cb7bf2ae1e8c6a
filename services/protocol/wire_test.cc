#include "services/protocol/wire.h"

#include <random>

#include "google/protobuf/unknown_field_set.h"
#include "gtest/gtest.h"

namespace gyre {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

uint64_t AnyNumber(std::mt19937_64& random) { return random() >> random() % 64; }
int AnyField(std::mt19937_64& random) { return 1 + static_cast<int>(AnyNumber(random) % 100'000); }

std::string Encoded(const UnknownFieldSet& fields) {
  std::string encoded;
  fields.SerializeToString(&encoded);
  return encoded;
}

std::string AnyMessage(std::mt19937_64& random) {
  UnknownFieldSet fields;
  fields.AddVarint(AnyField(random), AnyNumber(random));
  fields.AddLengthDelimited(AnyField(random), std::string(random() % 200, 'x'));
  fields.AddFixed32(AnyField(random), 7);
  fields.AddGroup(AnyField(random))->AddVarint(1, 2);
  fields.AddFixed64(AnyField(random), AnyNumber(random));
  fields.AddLengthDelimited(AnyField(random), "");
  return Encoded(fields);
}

TEST(WireTest, EveryPrefixOfAMessageReadsAsTheLibraryReadsIt) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 50; ++round) {
    for (std::string message = AnyMessage(random); !message.empty(); message.pop_back()) {
      UnknownFieldSet expected;
      const bool whole = expected.ParseFromString(message);
      Fields fields(message);
      for (int i = 0; whole && i < expected.field_count(); ++i) {
        const UnknownField& field = expected.field(i);
        ASSERT_TRUE(fields.Next());
        EXPECT_EQ(fields.field(), field.number());
        EXPECT_EQ(fields.number(), field.type() == UnknownField::TYPE_VARINT    ? field.varint()
                                   : field.type() == UnknownField::TYPE_FIXED64 ? field.fixed64()
                                                                                : 0);
        ASSERT_EQ(fields.has_bytes(), field.type() == UnknownField::TYPE_LENGTH_DELIMITED);
        EXPECT_EQ(fields.bytes(), fields.has_bytes() ? field.length_delimited() : "");
      }
      while (fields.Next()) ASSERT_FALSE(whole);
      ASSERT_EQ(fields.ok(), whole);
    }
  }
}

TEST(WireTest, WhatIsAppendedIsWhatTheLibraryWrites) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 1000; ++round) {
    const int field = AnyField(random);
    const uint64_t number = AnyNumber(random);
    const std::string bytes(random() % 300, 'x');
    UnknownFieldSet inner;
    inner.AddFixed64(field, number);
    inner.AddVarint(field, number);
    UnknownFieldSet expected;
    expected.AddLengthDelimited(field, Encoded(inner));
    expected.AddLengthDelimited(field, bytes);
    expected.AddVarint(field, number);

    ShortMessage first;
    first.Message(field, ShortMessage().Fixed64(field, number).Varint(field, number));
    std::string encoded(first.encoded());
    AppendField(encoded, field, bytes);
    AppendVarint(encoded, field, number);
    ASSERT_EQ(encoded, Encoded(expected));
  }
}

}  // namespace
}  // namespace gyre
