// The certificate authorities that the system trusts. It blocks; any thread may call it.
#pragma once

#include <string>

namespace gyre {

// gRPC finds the system's bundle by itself, but ignores OpenSSL's SSL_CERT_FILE and SSL_CERT_DIR.
// If either is set, this gives what OpenSSL would trust, as PEM text. It gives nothing if neither
// is, or if gRPC's own variable names a file.
std::string AuthoritiesOfEnvironment();

}  // namespace gyre
