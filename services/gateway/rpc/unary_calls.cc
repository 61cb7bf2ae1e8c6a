// The unary methods, but for those of workflows, flow control, searches and access. Each is one
// request to the router or, for Cancel and Retry, one for each id.

#include <utility>

#include "absl/strings/str_cat.h"
#include "services/gateway/rpc/unary_call.h"
#include "services/protocol/reports.h"

namespace gyre::rpc {
namespace {

constexpr int kMaxIds = 1000;

struct Submit : UnaryMethod<&GatewayService::jobs, v1::SubmitRequest, v1::SubmitResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits& limits) {
    if (absl::Status status = CheckJob(in.job(), limits); !status.ok()) return status;
    internal::Request request;
    request.mutable_submit()->set_allocated_job(in.release_job());
    request.mutable_submit()->set_wait(in.wait());
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) {
    out.set_duplicate(out.duplicate() || reply.report().duplicate());
    out.set_allocated_job(reply.mutable_report()->release_job());
  }
};

struct Wait : UnaryMethod<&GatewayService::jobs, v1::WaitRequest, v1::WaitResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) { return WaitFor(in.id()); }
  static void Fill(internal::Reply& reply, Out& out) {
    out.set_allocated_job(reply.mutable_report()->release_job());
  }
};

struct Get : UnaryMethod<&GatewayService::jobs, v1::GetRequest, v1::GetResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    absl::StatusOr<internal::Request> request = WaitFor(in.id());
    if (request.ok()) request->set_get(request->wait());
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) {
    out.set_allocated_job(reply.mutable_report()->release_job());
  }
};

struct Log : UnaryMethod<&GatewayService::jobs, v1::LogRequest, v1::LogResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    return LogOf(in.id(), in.first());
  }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_log()); }
};

struct GetState : UnaryMethod<&GatewayService::actors, v1::GetStateRequest, v1::GetStateResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    if (absl::Status status = CheckNamesActor(in.kind(), in.key()); !status.ok()) return status;
    internal::Request request;
    *request.mutable_state() = std::move(in);
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) {
    out.set_state(std::move(*reply.mutable_actor()->mutable_state()));
    out.set_version(reply.actor().version());
  }
};

struct PutSchedule
    : UnaryMethod<&GatewayService::schedules, v1::PutScheduleRequest, v1::PutScheduleResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    internal::Request request;
    request.mutable_put_schedule()->Swap(in.mutable_schedule());
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) {
    out.set_allocated_schedule(reply.release_schedule());
  }
};

struct ListSchedules
    : UnaryMethod<&GatewayService::schedules, v1::ListSchedulesRequest, v1::ListSchedulesResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    internal::Request request;
    *request.mutable_list_schedules() = std::move(in);
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_schedules()); }
};

struct DeleteSchedule : UnaryMethod<&GatewayService::schedules, v1::DeleteScheduleRequest,
                                    v1::DeleteScheduleResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    internal::Request request;
    request.set_delete_schedule(in.name());
    return request;
  }
  static void Fill(internal::Reply&, Out&) {}
};

struct Cancel : UnaryMethod<&GatewayService::jobs, v1::CancelRequest, v1::CancelResponse> {
  static void AskAbout(JobId job, const In& in, internal::Request& request) {
    request.set_cancel(job);
    request.set_force(in.force());
  }
};

struct Retry : UnaryMethod<&GatewayService::jobs, v1::RetryRequest, v1::RetryResponse> {
  static void AskAbout(JobId job, const In&, internal::Request& request) { request.set_retry(job); }
};

template <typename Method>
class PerIdCall final : public UnaryCall<Method> {
 public:
  using UnaryCall<Method>::UnaryCall;

 private:
  void Begin() override {
    const int count = this->in_.ids_size();
    if (count > kMaxIds) {
      return this->End(absl::InvalidArgumentError(
          absl::StrCat("the request has ", count, " ids, over the limit of ", kMaxIds)));
    }
    for (int i = 0; i < count; ++i) {
      this->out_.add_reports();
      absl::StatusOr<internal::Request> request = WaitFor(this->in_.ids(i));
      if (request.ok()) {
        Method::AskAbout(request->wait(), this->in_, *request);
        this->Send(i, *std::move(request));
      } else {
        Note(i, ErrorReply(0, request.status()).report());
      }
    }
    if (this->idle()) this->End(absl::OkStatus());
  }

  void OnAnswer(Answer& answer) override {
    if (answer.aborted) return this->End(StatusOf(answer.head().report()));
    if (!answer.last) return;
    internal::Reply& reply = answer.reply.head;
    if (reply.report().has_job()) reply.mutable_report()->mutable_job()->clear_result();
    Note(static_cast<int>(answer.tag), reply.report());
    if (this->idle()) this->End(absl::OkStatus());
  }

  void Note(int index, const v1::Report& report) {
    *this->out_.mutable_reports(index) = report;
    this->out_.mutable_reports(index)->set_sequence(index);
  }
};

}  // namespace

void ListenForUnaryCalls(GatewayService& gateway) {
  for (int i = 0; i < kListenersPerMethod; ++i) {
    Call::Listen<SingleCall<Submit>>(gateway);
    Call::Listen<SingleCall<Get>>(gateway);
    Call::Listen<SingleCall<Wait>>(gateway);
    Call::Listen<SingleCall<GetState>>(gateway);
  }
  for (int i = 0; i < kListenersPerRareMethod; ++i) {
    Call::Listen<SingleCall<Log>>(gateway);
    Call::Listen<PerIdCall<Cancel>>(gateway);
    Call::Listen<PerIdCall<Retry>>(gateway);
    Call::Listen<SingleCall<PutSchedule>>(gateway);
    Call::Listen<SingleCall<ListSchedules>>(gateway);
    Call::Listen<SingleCall<DeleteSchedule>>(gateway);
  }
}

}  // namespace gyre::rpc
