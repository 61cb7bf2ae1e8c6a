#include "services/store/postgres/sessions.h"

namespace gyre::postgres {

size_t EndSessions(Database& database, const Integers& incarnations) {
  if (incarnations.count() == 0) return 0;
  // A DO block takes no arguments and gives no rows, so these go by a setting of the transaction.
  database.Send(R"sql(
      SELECT set_config('gyre.sessions', ARRAY(
        SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND application_name IN (
          SELECT 'gyre ' || lpad(to_hex(id), 16, '0') FROM unnest($1) AS id))::text, true))sql",
                incarnations);
  // A connection belongs to the role that logged in. After SET ROLE, the right to end it may lie
  // with the role that was set, with the login role ('none'), or with neither.
  database.Send(R"sql(DO $$
      DECLARE
        remaining int[] := current_setting('gyre.sessions');
        acting text;
        pid int;
      BEGIN
        FOREACH acting IN ARRAY ARRAY[current_setting('role'), 'none'] LOOP
          PERFORM set_config('role', acting, true);
          FOREACH pid IN ARRAY remaining LOOP
            BEGIN
              PERFORM pg_terminate_backend(pid);
              remaining := array_remove(remaining, pid);
            EXCEPTION WHEN insufficient_privilege THEN NULL;
            END;
          END LOOP;
        END LOOP;
        PERFORM set_config('gyre.sessions', remaining::text, true);
      END $$)sql");
  return database.Row("SELECT cardinality(current_setting('gyre.sessions')::int[])").Integer(0);
}

bool AwaitsStandby(Database& database, absl::Duration time) {
  // A role that was set may not see what the login role's connections wait for.
  database.Send("SELECT set_config('role', 'none', true)");
  return database
      .Query(
          "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' "
          "AND application_name LIKE 'gyre %' AND query_start < now() - $1 * interval '1 ms'",
          absl::ToInt64Milliseconds(time))
      .Next();
}

}  // namespace gyre::postgres
