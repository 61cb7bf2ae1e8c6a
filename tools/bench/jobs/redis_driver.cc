// redis_driver PORT [OPTIONS]: Redis Streams, with one consumer group and pipelining.

#include <hiredis/hiredis.h>

#include <atomic>
#include <span>

#include "tools/bench/jobs/load.h"

namespace gyre::bench {
namespace {

using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

class RedisQueue final : public Queue {
 public:
  explicit RedisQueue(const Options& options)
      : keep_(std::to_string(options.keep)),
        redis_(redisConnect("127.0.0.1", std::stoi(options.address)), redisFree) {
    if (redis_->err != 0) Die(redis_->errstr);
    // Only the first connection's succeeds.
    freeReplyObject(redisCommand(redis_.get(), "XGROUP CREATE jobs workers 0 MKSTREAM"));
  }

  void Submit(const std::vector<std::string>& payloads, Ledger& ledger) override {
    // Trimming is its expiry.
    for (const std::string& payload : payloads) {
      Append({"XADD", "jobs", "MAXLEN", "~", keep_, "*", "p", payload});
    }
    for (const std::string& payload : payloads) ledger.Accepted(Text(*Next()), payload);
  }

  void Work(size_t batch, Ledger& ledger) override {
    static std::atomic<int> workers = 0;
    const std::string name = std::to_string(++workers);
    const std::string count = std::to_string(batch);
    const std::vector<std::string_view> read = {"XREADGROUP", "GROUP", "workers", name,
                                                "COUNT",      count,   "BLOCK",   "0",
                                                "STREAMS",    "jobs",  ">"};
    Append(read);
    while (true) {
      const Reply taken = Next();
      const redisReply& list = *taken->element[0]->element[1];
      const std::span entries(list.element, list.elements);
      std::vector<std::string_view> acknowledge = {"XACK", "jobs", "workers"};
      for (const redisReply* entry : entries) acknowledge.push_back(Text(*entry->element[0]));
      Append(acknowledge);
      Append(read);
      if (Next()->integer != std::ssize(entries)) Die("an acknowledgement was not taken");
      for (const redisReply* entry : entries) {
        ledger.Finished(Text(*entry->element[0]), Text(*entry->element[1]->element[1]));
      }
    }
  }

 private:
  static std::string_view Text(const redisReply& reply) { return {reply.str, reply.len}; }

  void Append(const std::vector<std::string_view>& words) {
    starts_.clear();
    sizes_.clear();
    for (const std::string_view word : words) {
      starts_.push_back(word.data());
      sizes_.push_back(word.size());
    }
    redisAppendCommandArgv(redis_.get(), static_cast<int>(words.size()), starts_.data(),
                           sizes_.data());
  }

  Reply Next() {
    void* raw = nullptr;
    if (redisGetReply(redis_.get(), &raw) != REDIS_OK) Die(redis_->errstr);
    Reply reply(static_cast<redisReply*>(raw), freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) Die(reply->str);
    return reply;
  }

  const std::string keep_;
  const std::unique_ptr<redisContext, decltype(&redisFree)> redis_;
  std::vector<const char*> starts_;
  std::vector<size_t> sizes_;
};

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  using gyre::bench::Options;
  gyre::bench::RunLoad(argc, argv, std::make_unique<gyre::bench::RedisQueue, const Options&>);
}
