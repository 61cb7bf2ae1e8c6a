#include "services/json/job_line.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace gyre {
namespace {

using ::testing::HasSubstr;

std::string PayloadOf(const std::string& json) {
  v1::JobSpec job;
  EXPECT_EQ(ParseJobLine(R"({"payload":)" + json + R"(,"kind":"echo"})", job), absl::OkStatus());
  return job.payload();
}

std::string ErrorOf(const std::string& line) {
  v1::JobSpec job;
  const absl::Status status = ParseJobLine(line, job);
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << line;
  return std::string(status.message());
}

TEST(JobLine, ReadsEveryField) {
  v1::JobSpec job;
  ASSERT_EQ(
      ParseJobLine(
          R"({"kind":"a.b","key":"k\u00e9","payload_base64":"/wA=","idempotency_key":"i"})", job),
      absl::OkStatus());
  EXPECT_EQ(job.kind(), "a.b");
  EXPECT_EQ(job.key(), "k\xc3\xa9");
  EXPECT_EQ(job.payload(), std::string("\xff\0", 2));
  EXPECT_EQ(job.idempotency_key(), "i");
}

TEST(JobLine, ReadsWhenAndHowToRun) {
  v1::JobSpec job;
  ASSERT_EQ(ParseJobLine(R"({"metadata":{"kind":"v","gone":null},"kind":"a","delay":"1.5s",)"
                         R"("priority":-7,"max_attempts":3,"timeout":"1m","payload":{"p":1}})",
                         job),
            absl::OkStatus());
  EXPECT_EQ(job.metadata_size(), 1);
  EXPECT_EQ(job.metadata().at("kind"), "v");
  EXPECT_EQ(job.delay().seconds(), 1);
  EXPECT_EQ(job.delay().nanos(), 500'000'000);
  EXPECT_EQ(job.priority(), -7);
  EXPECT_EQ(job.max_attempts(), 3);
  EXPECT_EQ(job.timeout().seconds(), 60);
  EXPECT_EQ(job.payload(), R"({"p":1})");

  ASSERT_EQ(ParseJobLine(R"({"kind":"a","delay":null,"at":"1970-01-01 02:00:00+01:00",)"
                         R"("max_attempts":"unlimited"})",
                         job),
            absl::OkStatus());
  EXPECT_EQ(job.at().seconds(), 3600);
  EXPECT_EQ(job.max_attempts(), UINT32_MAX);
}

TEST(JobLine, ReadsTheFieldsOfFlowControl) {
  v1::JobSpec job;
  ASSERT_EQ(ParseJobLine(R"({"kind":"a","group":"g","max_wait":"1m","debounce":"d","window":"2s",)"
                         R"("expire_after":"1h"})",
                         job),
            absl::OkStatus());
  EXPECT_EQ(job.group(), "g");
  EXPECT_EQ(job.debounce().key(), "d");
  EXPECT_EQ(job.debounce().window().seconds(), 2);
  EXPECT_EQ(job.debounce().max_wait().seconds(), 60);
  EXPECT_EQ(job.expire_after().seconds(), 3600);
}

TEST(JobLine, NullMeansAbsent) {
  v1::JobSpec job;
  job.set_key("from the line before");
  ASSERT_EQ(ParseJobLine(R"({"kind":"a","key":null,"payload":"x","payload_base64":null})", job),
            absl::OkStatus());
  EXPECT_EQ(job.key(), "");
  EXPECT_EQ(job.payload(), "x");
  EXPECT_EQ(PayloadOf("null"), "");
}

TEST(JobLine, OtherPayloadsBecomeCompactJsonInTheirOwnOrder) {
  EXPECT_EQ(PayloadOf("true"), "true");
  EXPECT_EQ(PayloadOf(R"({ "z": [1, null, {}, [], "[", ":"], "a:": {"kind": "é\n\""} })"),
            R"({"z":[1,null,{},[],"[",":"],"a:":{"kind":"é\n\""}})");
}

TEST(JobLine, NumbersKeepTheirDigits) {
  for (const char* number : {"9007199254740993", "-9223372036854775808", "18446744073709551615",
                             "123456789012345678901234567890", "0.10", "1E+2", "3.0"}) {
    EXPECT_EQ(PayloadOf(number), number);
  }
}

TEST(JobLine, NestingStopsAtTheLimit) {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_EQ(PayloadOf(nested(100)), nested(100));
  for (const size_t depth : {101, 100'000}) {
    EXPECT_THAT(ErrorOf(R"({"kind":"a","payload":)" + nested(depth) + "}"), HasSubstr("100 deep"));
  }
}

TEST(JobLine, ErrorsNameTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"{}", R"("kind" is missing)"},
      {R"({"kind":null})", R"("kind" is missing)"},
      {R"({"kind":"a b"})", R"(kind "a b")"},
      {R"({"kind":"a","dealy":"2s"})", R"(unknown field "dealy")"},
      {R"({"kind":"a","delay":2})", R"("delay" must be a string)"},
      {R"({"kind":"a","delay":"-2s"})", R"("delay": "-2s" is not a duration)"},
      {R"({"kind":"a","delay":"2s","at":"2030-01-01T00:00:00Z"})", "not both"},
      {R"({"kind":"a","at":"2030-01-01T00:00:00"})", "RFC 3339"},
      {R"({"kind":"a","at":"2030-02-30T00:00:00Z"})", "RFC 3339"},
      {R"({"kind":"a","at":"infinite-future"})", "RFC 3339"},
      {R"({"kind":"a","priority":101})", "from -100 to 100"},
      {R"({"kind":"a","priority":1.5})", "whole number"},
      {R"({"kind":"a","priority":[1]})", "whole number"},
      {R"({"kind":"a","max_attempts":0})", R"("max_attempts": "0")"},
      {R"({"kind":"a","timeout":"0s"})", "more than 0"},
      {R"({"kind":"a","group":7})", R"("group" must be a string)"},
      {R"({"kind":"a","debounce":"d"})", R"(both "debounce" and "window")"},
      {R"({"kind":"a","debounce":null,"window":"1s"})", R"(both "debounce" and "window")"},
      {R"({"kind":"a","debounce":"","window":"1s"})", R"("debounce": is empty)"},
      {R"({"kind":"a","debounce":"d","window":"2s","max_wait":"1s"})", "at least its window"},
      {R"({"kind":"a","expire_after":"0"})", "more than 0"},
      {R"({"kind":"a","metadata":"x"})", "an object of strings"},
      {R"({"kind":"a","metadata":{"x":1}})", "an object of strings"},
      {R"({"kind":"a","metadata":{"x":{}}})", "an object of strings"},
      {R"({"kind":"a","metadata":{"x":"1","x":"2"}})", R"("x" is given twice)"},
      {R"({"kind":"a","key":7})", R"("key" must be a string)"},
      {R"({"kind":"a","key":["b"]})", R"("key" must be a string)"},
      {R"({"kind":"a","kind":"b"})", R"("kind" is given twice)"},
      {R"({"kind":"a","payload":1,"payload_base64":""})", "not both"},
      {R"({"kind":"a","payload_base64":"*"})", "not base64"},
      {R"({"kind":"a","key":")" + std::string(513, 'k') + "\"}",
       "513 bytes, over the limit of 512"},
      {R"([{"kind":"a"}])", "one JSON object"},
      {R"("echo")", "one JSON object"},
      {"null", "one JSON object"},
      {R"({"kind":"a",})", "column 13"},
      {R"({"kind":"a"}{"kind":"b"})", "column 13"},
      {R"({"kind":"a","payload":1e999})", "number overflow"},
      {std::string("{\"kind\":\"a\"}\0x", 14), "NUL"},
      {"{\"kind\":\"a\",\"key\":\"\xe9\"}", "not UTF-8"},
  };
  for (const auto& [line, cause] : cases) EXPECT_THAT(ErrorOf(line), HasSubstr(cause));
}

TEST(JobLine, AnErrorDoesNotRepeatALongLine) {
  EXPECT_LT(ErrorOf(R"({"kind":"a","payload":")" + std::string(100'000, 'x')).size(), 200);
}

}  // namespace
}  // namespace gyre
