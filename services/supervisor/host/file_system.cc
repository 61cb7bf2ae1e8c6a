#include "services/supervisor/host/file_system.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "services/common/log.h"

namespace gyre {
namespace {

struct FileSystem {
  uint32_t magic;
  const char* name;
};

// Other machines may reach these, and a lock on a folder need not reach those machines. The plain
// numbers are not in Linux's public headers.
constexpr auto kUnsafe = std::to_array<FileSystem>({
    {NFS_SUPER_MAGIC, "NFS"},
    {SMB_SUPER_MAGIC, "SMB"},
    {SMB2_SUPER_MAGIC, "SMB"},
    {CIFS_SUPER_MAGIC, "SMB"},
    {FUSE_SUPER_MAGIC, "FUSE"},
    {V9FS_MAGIC, "9P"},
    {CEPH_SUPER_MAGIC, "CephFS"},
    {AFS_SUPER_MAGIC, "AFS"},
    {AFS_FS_MAGIC, "AFS"},
    {CODA_SUPER_MAGIC, "Coda"},
    {OCFS2_SUPER_MAGIC, "OCFS2"},
    {0x01161970, "GFS2"},
    {0x0bd00bd0, "Lustre"},
    {0x47504653, "GPFS"},
    {0x786f4256, "a VirtualBox shared folder"},
});

}  // namespace

void WarnOfUnsafeFileSystem(const std::filesystem::path& folder) {
  struct statfs info {};
  if (statfs(folder.c_str(), &info) != 0) return;
  const auto found =
      std::ranges::find(kUnsafe, static_cast<uint32_t>(info.f_type), &FileSystem::magic);
  if (found == kUnsafe.end()) return;
  LogWarning(
      "the store is on a network or FUSE file system, where a second server may not be kept out "
      "and a flush may not last, so jobs can be lost; use a local disk, a block volume or "
      "PostgreSQL",
      {{"store", folder.string()}, {"file_system", found->name}});
}

}  // namespace gyre
