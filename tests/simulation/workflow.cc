#include "tests/simulation/workflow.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/simulation/world.h"

namespace gyre::simulation {
namespace {

void Require(bool holds, const SeenWorkflow& workflow, const std::string& what) {
  if (!holds) Violation(absl::StrCat("workflow ", workflow.name, ": ", what));
}

size_t Occurrences(const std::string& text, const std::string& part) {
  return std::vector<std::string>(absl::StrSplit(text, part)).size() - 1;
}

void CheckStep(const SeenWorkflow& workflow, const v1::Entry& step) {
  uint64_t lease = 0;
  if (!absl::SimpleAtoi(step.result(), &lease)) return;
  for (auto later = workflow.leases.upper_bound(lease); later != workflow.leases.end(); ++later) {
    Require(later->second > step.position(), workflow,
            step.name() + " was accepted from an attempt that had been superseded");
  }
}

// Whether the job of a child or a call had its effect as often as its entry says.
void CheckEffects(const SeenWorkflow& workflow, const std::vector<v1::Entry>& entries,
                  const std::string& tally) {
  auto next_call = entries.begin();
  for (size_t move = 0; move < workflow.script.size(); ++move) {
    auto entry = std::ranges::find(entries, workflow.NameOf(move), &v1::Entry::name);
    if (workflow.script[move] == Move::kCall) {
      entry = std::find_if(next_call, entries.end(), [](const v1::Entry& each) {
        return each.type() == v1::ENTRY_TYPE_CALL && each.status() != v1::ENTRY_STATUS_FAILED;
      });
      next_call = entry == entries.end() ? entry : entry + 1;
    } else if (workflow.script[move] != Move::kSpawn) {
      continue;
    }
    const size_t effects = Occurrences(tally, workflow.NameOf(move));
    // A job that has succeeded hears no more of its children.
    const bool unknown = entry != entries.end() && entry->status() == v1::ENTRY_STATUS_PENDING &&
                         workflow.status == v1::JOB_STATUS_SUCCEEDED;
    const bool succeeded = entry != entries.end() && entry->status() == v1::ENTRY_STATUS_SUCCEEDED;
    Require(unknown ? effects <= 1 : effects == (succeeded ? 1 : 0), workflow,
            absl::StrCat(workflow.NameOf(move), " had its effect ", effects, " times"));
  }
}

}  // namespace

void SeenWorkflow::Saw(uint32_t generation, const v1::Entry& entry) {
  const bool is_retried = entry.type() == v1::ENTRY_TYPE_STEP && entry.failures() > 0;
  if (entry.status() == v1::ENTRY_STATUS_PENDING || is_retried) return;
  // The answer to a step's record does not have its times.
  const std::string text = entry.type() == v1::ENTRY_TYPE_STEP ? entry.name() + entry.result()
                                                               : entry.ShortDebugString();
  const std::string& first = ended.try_emplace({generation, entry.position()}, text).first->second;
  Require(first == text, *this, absl::StrCat("an entry ended twice: ", first, " and ", text));
}

void SeenWorkflow::Check(const History::Ask& ask, bool expiry) const {
  const std::string tally = ask(StateRequest(kTallyKind, tally_key)).actor().state();
  for (size_t move = 0; move < script.size(); ++move) {
    Require(Occurrences(tally, NameOf(move)) <= 1, *this, NameOf(move) + " had its effect twice");
  }
  Require(status == v1::JOB_STATUS_SUCCEEDED || cancelling, *this, "it was cancelled by nobody");
  if (status == v1::JOB_STATUS_CANCELLED && expiry) return;

  internal::Request request;
  request.mutable_history()->set_id(id);
  const v1::HistoryResponse history = ask(request).history();
  const std::vector<v1::Entry> entries(history.entries().begin(), history.entries().end());
  Require(entries.size() == history.state().entries(), *this, "its history is incomplete");
  SeenWorkflow copy = *this;
  std::set<std::string> names;
  size_t received = 0;
  for (const v1::Entry& entry : entries) {
    copy.Saw(history.state().generation(), entry);
    if (entry.type() == v1::ENTRY_TYPE_STEP && history.state().generation() == (restarts ? 1 : 0)) {
      CheckStep(*this, entry);
    }
    Require(entry.name().empty() || entry.type() == v1::ENTRY_TYPE_RECEIVE ||
                entry.type() == v1::ENTRY_TYPE_SIGNAL || names.insert(entry.name()).second,
            *this, entry.name() + " was recorded twice, once by an attempt that was superseded");
    if (entry.signal() == "go") {
      Require(entry.result() == absl::StrCat(received++), *this, "a signal was lost or doubled");
    } else if (entry.has_signal()) {
      Require(entry.result() == absl::StrCat(entry.occurrence()), *this,
              "a signal to itself was lost or doubled");
    }
  }
  for (const auto& [place, text] : ended) {
    Require(place.first != history.state().generation() || place.second < entries.size(), *this,
            "an entry was seen and is gone: " + text);
  }
  CheckEffects(*this, entries, tally);
  request.set_get(ParseJobId(id).value_or(0));
  const v1::Job job = ask(request).report().job();
  Require(job.status() == status, *this, "its outcome did not last");
  Require(job.payload() == name + (history.state().generation() > 0 ? "+" : ""), *this,
          "it has the payload " + job.payload());
}

}  // namespace gyre::simulation
