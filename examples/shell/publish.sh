#!/bin/sh
# publish.sh FOLDER: a workflow that keeps each payload as a draft until somebody approves it. While
# it waits there is no process: the script is run again when the signal comes, and skips its steps.
#
#   gyre work publish -- examples/shell/publish.sh /srv/site
#   id=$(gyre submit publish - <README.md)
#   gyre signal "$id" approval Ada
set -eu
folder=$1
draft=$folder/$GYRE_JOB_ID.draft
page=$folder/$GYRE_JOB_ID.txt

# A crash may repeat the step that it interrupts, so each of these is safe to run twice.
gyre step save -- cp /dev/stdin "$draft"

approver=$(gyre receive approval --timeout 2d) || {
  status=$? # Nobody approved it, or the job is being cancelled.
  gyre step discard -- rm -f "$draft"
  exit "$status"
}

gyre step publish -- cp "$draft" "$page"
gyre step tidy -- rm -f "$draft"
today=$(gyre step date -- date +%F)
echo "$page, approved by $approver on $today"
