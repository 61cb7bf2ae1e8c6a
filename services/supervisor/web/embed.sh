#!/usr/bin/env bash
# embed.sh FILE...: prints the C++ that defines embedded_files.h for these text files.
set -euo pipefail
echo '#include "services/supervisor/web/embedded_files.h"'
echo 'std::vector<gyre::EmbeddedFile> gyre::EmbeddedFiles() { return {'
for file; do
  printf '{"%s", R"embedded(%s\n)embedded"},\n' "${file#services/supervisor/web/}" "$(<"$file")"
done
echo '}; }'
