// The encoding is Protobuf's, so that a later version can add fields: a reader passes over those
// that it does not know. No field's number may change its meaning.

#include "services/protocol/batches.h"

#include <concepts>
#include <type_traits>
#include <utility>

#include "services/protocol/wire.h"

namespace gyre {
namespace {

using google::protobuf::MessageLite;

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

template <typename T>
concept Number = std::integral<T> || std::is_enum_v<T>;

// Marks a spec whose payload is left out.
template <typename T>
struct WithoutPayload {
  T& spec;
};

// Each calls `field` with the number and the value of every field, for writing and for reading.
void ForEachField(Is<SubmittedJob> auto& job, auto& field) {
  field(1, job.sequence);
  field(2, job.spec);
  field(3, job.wait);
  field(4, job.extras);
  field(5, job.partition);
}

void ForEachField(Is<Submission> auto& submission, auto& field) {
  field(1, submission.token.sender);
  field(2, submission.token.answered_below);
  field(3, submission.token.stream);
  field(4, submission.token.from_outbox);
  field(5, submission.form);
  field(6, submission.defer_large);
  field(7, submission.bulk);
  field(8, submission.jobs);
}

void ForEachField(Is<Outcome> auto& outcome, auto& field) {
  field(1, outcome.lease.first);
  field(2, outcome.lease.second);
  field(3, outcome.result);
  field(4, outcome.state);
  field(5, outcome.other);
}

void ForEachField(Is<Completion> auto& completion, auto& field) {
  field(1, completion.outcomes);
  field(2, completion.worker);
}

void ForEachField(Is<NewStep> auto& step, auto& field) {
  field(1, step.lease.first);
  field(2, step.lease.second);
  field(3, step.number);
  field(4, step.occurrence);
  field(5, step.parallel);
  field(6, step.took_us);
  field(7, step.name);
  field(8, step.result);
  field(9, step.encoding);
}

void ForEachField(Is<Steps> auto& steps, auto& field) { field(1, steps.steps); }

void ForEachField(Is<RecordedStep> auto& step, auto& field) {
  field(1, step.recorded);
  field(2, step.position);
  field(3, step.generation);
}

void ForEachField(Is<Request> auto& request, auto& field) {
  field(1, request.number);
  field(2, request.partition);
  field(3, request.withdraw);
  field(4, request.caller);
  // One number for each alternative, from here on.
  field(16, request.body);
}

template <Is<JobNews> News>
void ForEachField(News& news, auto& field) {
  field(1, news.tag);
  field(2, news.id);
  field(3, news.status);
  field(4, news.unserved);
  field(5, news.attempts);
  field(6, news.created_us);
  field(7, news.finished_us);
  field(8, WithoutPayload<std::remove_reference_t<decltype((news.spec))>>{news.spec});
  field(9, news.result);
}

void ForEachField(Is<Leased> auto& leased, auto& field) {
  field(1, leased.lease.first);
  field(2, leased.lease.second);
  field(3, leased.attempt);
  field(4, leased.share);
  field(5, leased.isolate_us);
  field(6, leased.timeout_us);
  field(7, leased.spec);
  field(8, leased.state);
  field(9, leased.history);
}

void ForEachField(Is<Reply> auto& reply, auto& field) {
  field(1, reply.head);
  field(2, reply.news);
  field(3, reply.leased);
  field(4, reply.steps);
}

class FieldWriter {
 public:
  explicit FieldWriter(std::string& out) : out_(out) {}

  void operator()(int field, Number auto number) {
    const auto value = static_cast<uint64_t>(number);
    // Ids and times are quicker to read whole than a byte at a time.
    if (value >> 32 != 0) {
      out_.append(ShortMessage().Fixed64(field, value).encoded());
    } else if (value != 0) {
      AppendVarint(out_, field, value);
    }
  }
  void operator()(int field, const std::string& text) {
    if (!text.empty()) AppendField(out_, field, text);
  }
  void operator()(int field, const std::optional<std::string>& text) {
    if (text.has_value()) AppendField(out_, field, *text);
  }
  void operator()(int field, std::optional<Partition> partition) {
    if (partition.has_value()) AppendVarint(out_, field, *partition);
  }
  void operator()(int field, const Spec& spec) { AppendField(out_, field, spec.encoded()); }
  void operator()(int field, WithoutPayload<const Spec> brief) {
    if (brief.spec.encoded().empty()) return;
    const NestedField nested(out_, field);
    out_.append(brief.spec.before_payload()).append(brief.spec.after_payload());
  }
  template <typename T>
  void operator()(int field, const std::shared_ptr<const T>& value) {
    if (value != nullptr) AppendField(out_, field, *value);
  }
  void operator()(int field, const std::shared_ptr<const RequestBody>& body) {
    std::visit([&](const auto& value) { (*this)(field + static_cast<int>(body->index()), value); },
               *body);
  }
  template <typename T>
  void operator()(int field, const std::vector<T>& elements) {
    for (const T& element : elements) (*this)(field, element);
  }
  template <typename T>
  requires(!Number<T>) void operator()(int field, const T& message) {
    if constexpr (std::derived_from<T, MessageLite>) {
      AppendField(out_, field, message);
    } else {
      const NestedField nested(out_, field);
      ForEachField(message, *this);
    }
  }

 private:
  std::string& out_;
};

// Takes one encoded field to whichever member has its number.
class FieldReader {
 public:
  template <typename T>
  static bool Read(std::string_view encoded, T& message) {
    if constexpr (std::derived_from<T, MessageLite>) {
      return Decode(encoded, message);
    } else if constexpr (std::same_as<T, std::string>) {
      message = encoded;
      return true;
    } else {
      FieldReader reader(encoded);
      while (reader.ok_ && reader.fields_.Next()) ForEachField(message, reader);
      return reader.ok_ && reader.fields_.ok();
    }
  }

  template <typename T>
  void operator()(int field, T&& member) {
    if (field == fields_.field()) ok_ = Take(member);
  }
  void operator()(int field, std::shared_ptr<const RequestBody>& body) {
    if (fields_.field() == field) ok_ = TakeAlternative<0>(body);
    if (fields_.field() == field + 1) ok_ = TakeAlternative<1>(body);
    if (fields_.field() == field + 2) ok_ = TakeAlternative<2>(body);
    if (fields_.field() == field + 3) ok_ = TakeAlternative<3>(body);
  }

 private:
  explicit FieldReader(std::string_view encoded) : fields_(encoded) {}

  template <Number T>
  bool Take(T& number) {
    number = static_cast<T>(fields_.number());
    return true;
  }
  bool Take(std::optional<std::string>& text) { return Read(fields_.bytes(), text.emplace()); }
  bool Take(std::optional<Partition>& partition) {
    return Take(partition.emplace()) && *partition < kPartitionCount;
  }
  bool Take(Spec& spec) { return spec.Read(fields_.bytes()); }
  bool Take(WithoutPayload<Spec>& brief) { return Take(brief.spec); }
  template <typename T>
  bool Take(std::shared_ptr<const T>& shared) {
    const auto value = std::make_shared<T>();
    shared = value;
    return Read(fields_.bytes(), *value);
  }
  template <typename T>
  bool Take(std::vector<T>& elements) {
    return Read(fields_.bytes(), elements.emplace_back());
  }
  template <typename T>
  requires(!Number<T>) bool Take(T& message) { return Read(fields_.bytes(), message); }

  template <size_t Index>
  bool TakeAlternative(std::shared_ptr<const RequestBody>& shared) {
    const auto body = std::make_shared<RequestBody>(std::in_place_index<Index>);
    shared = body;
    return Read(fields_.bytes(), std::get<Index>(*body));
  }

  Fields fields_;
  bool ok_ = true;
};

template <typename T>
bool ReadAll(std::string_view batch, std::vector<T>& elements) {
  Fields fields(batch);
  while (fields.Next()) {
    if (!FieldReader::Read(fields.bytes(), elements.emplace_back())) return false;
  }
  return fields.ok();
}

}  // namespace

void AppendTo(std::string& batch, const Request& request) { FieldWriter{batch}(1, request); }
void AppendTo(std::string& batch, const Reply& reply) { FieldWriter{batch}(1, reply); }

bool DecodeBatch(std::string_view batch, std::vector<Request>& requests) {
  if (!ReadAll(batch, requests)) return false;
  // A later version's, which the engine will say that it does not know.
  for (Request& request : requests) {
    if (request.body == nullptr) request.body = std::make_shared<RequestBody>();
  }
  return true;
}

bool DecodeBatch(std::string_view batch, std::vector<Reply>& replies) {
  return ReadAll(batch, replies);
}

}  // namespace gyre
