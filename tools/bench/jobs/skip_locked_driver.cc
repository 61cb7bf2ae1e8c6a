// skip_locked_driver URL [OPTIONS]: the plain queue on PostgreSQL. A batch is one INSERT,
// and a worker deletes a batch in a transaction that it commits when the jobs are done.

#include <thread>

#include "services/store/postgres/client/database.h"
#include "tools/bench/jobs/load.h"

namespace gyre::bench {
namespace {

class SkipLockedQueue final : public Queue {
 public:
  explicit SkipLockedQueue(const Options& options) : database_(options.address, 0) {
    database_.Send("CREATE SCHEMA IF NOT EXISTS gyre");
    database_.Query(R"sql(
        CREATE TABLE IF NOT EXISTS plain(id bigserial PRIMARY KEY, payload bytea NOT NULL)
        WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0))sql");
  }

  void Submit(const std::vector<std::string>& payloads, Ledger& ledger) override {
    postgres::Blobs column;
    for (const std::string& payload : payloads) column.Add(payload);
    postgres::Rows ids =
        database_.Query("INSERT INTO plain(payload) SELECT unnest($1) RETURNING id", column);
    for (const std::string& payload : payloads) {
      if (!ids.Next()) Die("a job was not inserted");
      ledger.Accepted(ids.Bytes(0), payload);
    }
  }

  void Work(size_t batch, Ledger& ledger) override {
    while (true) {
      database_.Send("BEGIN");
      postgres::Rows jobs = database_.Query(R"sql(
          DELETE FROM plain WHERE id = ANY(ARRAY(
            SELECT id FROM plain ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED))
          RETURNING id, payload)sql",
                                            batch);
      database_.Query("COMMIT");
      while (jobs.Next()) ledger.Finished(jobs.Bytes(0), jobs.Bytes(1));
      if (jobs.count() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

 private:
  postgres::Database database_;
};

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  using gyre::bench::Options;
  gyre::bench::RunLoad(argc, argv, std::make_unique<gyre::bench::SkipLockedQueue, const Options&>);
}
