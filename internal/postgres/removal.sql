-- Removes jetbridge from this database: its slots, its publication, and any messages that are still queued or parked.
do $jetbridge$
declare
  item record;
  lock_wait constant text := current_setting('lock_timeout');
  -- The app's writes queue behind a statement that waits for a table's lock. So all waits end by a deadline, which
  -- comes before Postgres would look for a deadlock and perhaps abort the app's transaction.
  deadline constant timestamptz := clock_timestamp() + interval '600 ms';
begin
  if exists (select from pg_replication_slots where database = current_database() and slot_name like 'jetbridge\_%' and active) then
    raise 'a bridge still follows this database; stop the bridges, or remove their postgres.url';
  end if;
  for item in
    select c.oid::regclass as name from pg_class c
    where c.relreplident = 'f' and (
      select array_agg(pubname::text) from pg_publication_tables
      where schemaname = (select nspname from pg_namespace where oid = c.relnamespace) and tablename = c.relname) = '{jetbridge}'
  loop
    perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);
    execute format('alter table %s replica identity default', item.name);
  end loop;
  perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);
  drop publication if exists jetbridge;
  drop schema if exists jetbridge cascade;
  -- A slot cannot be brought back, so this comes last.
  perform pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database() and slot_name like 'jetbridge\_%';
  perform set_config('lock_timeout', lock_wait, true);
end $jetbridge$;
