#include "tools/gyre/help/manual_page.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "services/common/version.h"

namespace gyre {
namespace {

// So that what is copied from the page can be typed.
std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}});
}

// An indented line is an example, and stays as it is. The others are filled.
void AddProse(const std::string& text, std::string& page) {
  bool in_example = false;
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (const std::string& line : lines) {
    if (line.starts_with(' ') != in_example) {
      in_example = !in_example;
      page += in_example ? ".EX\n" : ".EE\n";
    }
    if (!line.empty()) absl::StrAppend(&page, "\\&", Escaped(line), "\n");
    if (line.empty() && &line != &lines.back()) page += ".PP\n";
  }
  if (in_example) page += ".EE\n";
}

void AddParameter(const Parameter& parameter, std::string& page) {
  absl::StrAppend(&page, ".TP\n\\fB", Escaped(parameter.name), "\\fR");
  if (!parameter.value.empty()) absl::StrAppend(&page, " \\fI", Escaped(parameter.value), "\\fR");
  absl::StrAppend(&page, "\n\\&", Escaped(parameter.help), ".");
  if (!parameter.default_value.empty()) {
    absl::StrAppend(&page, " Default: ", Escaped(parameter.default_value), ".");
  }
  page += "\n";
}

void AddCommand(const std::string& above, const Outline& command, std::string& page) {
  const std::string name = absl::StrCat(above, " ", command.name);
  absl::StrAppend(&page, ".SS ", Escaped(name));
  for (const Parameter& each : command.parameters) {
    if (!each.is_flag()) page += Escaped(each.required ? " " + each.name : " [" + each.name + "]");
  }
  absl::StrAppend(&page, "\n", Escaped(command.summary), ".\n");
  for (const Parameter& parameter : command.parameters) {
    if (!parameter.is_shared && parameter.name != "--help") AddParameter(parameter, page);
  }
  if (!command.footer.empty()) page += ".PP\n";
  AddProse(command.footer, page);
  for (const Outline& under : command.commands) AddCommand(name, under, page);
}

}  // namespace

std::string ManualPage(const Outline& gyre) {
  std::string page = absl::StrCat(
      R"(.TH GYRE 1 "" "gyre )", std::string(kVersion), "\"\n.nh\n.ad l\n",
      ".SH NAME\ngyre \\- durable jobs, keyed actors and workflows\n",
      ".SH SYNOPSIS\n\\fBgyre\\fR \\fICOMMAND\\fR [\\fIFLAGS\\fR] [\\fIARGUMENTS\\fR]\n",
      ".SH DESCRIPTION\n");
  AddProse(gyre.summary + "\n" + gyre.footer, page);
  page += ".SH COMMANDS\n";
  for (const Outline& command : gyre.commands) AddCommand(gyre.name, command, page);
  page +=
      ".SH SECURITY\nEach command that talks to a server takes its token from GYRE_TOKEN, and has "
      "these flags.\n";
  for (const Parameter& parameter :
       std::ranges::find(gyre.commands, "status", &Outline::name)->parameters) {
    if (parameter.is_shared) AddParameter(parameter, page);
  }
  return page + ".SH SEE ALSO\nThe manual is in /usr/share/doc/gyre. Start with README.md.\n";
}

}  // namespace gyre
