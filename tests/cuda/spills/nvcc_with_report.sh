#!/usr/bin/env bash
# A compiler launcher. It keeps what ptxas says of each kernel beside the object, which is the command's last word.
report=${*: -1}.ptxas
"$@" -Xptxas=--verbose 2>"$report"
status=$?
grep -vE '^ptxas info|bytes stack frame' "$report" >&2
exit $status
