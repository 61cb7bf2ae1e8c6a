#include "tools/gyre/top/top_command.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <list>
#include <semaphore>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "kernel/io/signal.h"
#include "kernel/io/terminal.h"
#include "kernel/timer.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/top/screen.h"

namespace gyre {
namespace {

constexpr absl::Duration kRefreshEvery = absl::Milliseconds(500);
constexpr absl::Duration kStaleAfter = absl::Seconds(3);

// The alternate screen, with no cursor; and back.
constexpr char kEnter[] = "\x1b[?1049h\x1b[?25l";
constexpr char kLeave[] = "\x1b[?25h\x1b[?1049l";

absl::StatusOr<TopView> Fetch(ServerApi& api, const std::string& server) {
  absl::StatusOr<v1::StatusResponse> status = api.Status();
  if (!status.ok()) return status.status();
  absl::StatusOr<v1::ListStallsResponse> stalls = api.ListStalls();
  if (!stalls.ok()) return stalls.status();
  return TopView{server, *std::move(status), *std::move(stalls)};
}

const char* CodeFor(ScreenLine::Style style) {
  if (style == ScreenLine::Style::kPlain) return "";
  if (style == ScreenLine::Style::kHeading) return "\x1b[7m";
  return std::getenv("NO_COLOR") != nullptr ? "\x1b[1m" : "\x1b[1;31m";
}

class Top {
 public:
  Top(Loop& loop, TopView view)
      : loop_(loop), view_(std::move(view)), terminal_(loop), stale_(loop) {}

  absl::Status Start() {
    absl::Status status;
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      status.Update(signals_.emplace_back(loop_).Start(signal, [this] { Quit(); }));
    }
    status.Update(signals_.emplace_back(loop_).Start(SIGWINCH, [this] { Draw(); }));
    if (status.ok()) status = terminal_.Open(STDIN_FILENO);
    if (status.ok()) status = terminal_.SetRawMode(true);
    if (status.ok()) status = Print(kEnter);
    if (!status.ok()) return status;
    terminal_.StartReading([this](absl::StatusOr<std::string_view> keys) {
      // In raw mode Ctrl-C and Ctrl-D are only bytes.
      if (!keys.ok() || keys->empty() || keys->find_first_of("qQ\x03\x04") != keys->npos) Quit();
    });
    Show(view_);
    return status;
  }

  void Show(absl::StatusOr<TopView> view) {
    if (view.ok()) {
      view_ = *std::move(view);
      stale_.Start(kStaleAfter,
                   [this] { Show(absl::UnavailableError("the server does not answer")); });
    } else {
      view_.trouble = std::string(view.status().message());
    }
    Draw();
  }

 private:
  void Draw() {
    TerminalSize size = terminal_.Size().value_or(TerminalSize());
    if (size.rows == 0 || size.columns == 0) size = {80, 24};
    std::string frame;
    int row = 0;
    for (const ScreenLine& line : LayOut(view_, size)) {
      absl::StrAppend(&frame, "\x1b[", ++row, ";1H\x1b[2K", CodeFor(line.style), line.text,
                      "\x1b[m");
    }
    if (!Print(frame).ok()) Quit();
  }

  // The other thread may be deep in a call to a server that has frozen, and has nothing to save.
  [[noreturn]] void Quit() {
    Print(kLeave).IgnoreError();
    terminal_.Close();
    _exit(0);
  }

  Loop& loop_;
  TopView view_;
  Terminal terminal_;
  Timer stale_;
  std::list<Signal> signals_;
};

absl::Status PrintOnce(const TopView& view) {
  const std::vector<ScreenLine> lines = LayOut(view, {.columns = 120, .rows = 2000});
  std::string out;
  for (const ScreenLine& line : lines) {
    if (!line.text.empty() || !out.ends_with("\n\n")) absl::StrAppend(&out, line.text, "\n");
  }
  return Print(out);
}

}  // namespace

absl::Status TopCommand(const ClientOptions& client) {
  if (client.json) return StatusCommand(client);
  ServerApi api(client.server);
  absl::StatusOr<TopView> first = Fetch(api, client.server);
  if (!first.ok()) return first.status();
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return PrintOnce(*first);

  const absl::StatusOr<std::unique_ptr<Loop>> loop = Loop::Create();
  if (!loop.ok()) return loop.status();
  Top top(**loop, *std::move(first));
  if (absl::Status started = top.Start(); !started.ok()) return started;
  // A terminal that has been paused must not make views pile up.
  std::binary_semaphore shown(0);
  const std::jthread fetcher([&, inbox = (*loop)->inbox()] {
    while (true) {
      absl::SleepFor(kRefreshEvery);
      inbox->Post([&top, &shown, view = Fetch(api, client.server)] {
        top.Show(view);
        shown.release();
      });
      shown.acquire();
    }
  });
  (*loop)->Run();
  return absl::OkStatus();
}

}  // namespace gyre
