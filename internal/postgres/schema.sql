if current_setting('server_version_num')::int < 140000 then
  raise 'jetbridge needs Postgres 14 or later';
end if;
if to_regnamespace('jetbridge') is null then
  create schema jetbridge;
end if;
if to_regclass('jetbridge.relay') is not null then
  if (select version from jetbridge.relay) > 2 then
    raise 'the schema jetbridge is from a later release; print the migration with that release';
  end if;
end if;

-- Format 1 had triggers. Its queued and parked rows stay, and so does a batch that was on its way.
if (select relkind from pg_class where oid = to_regclass('jetbridge.relay')) = 'r' then
  for item in
    select oid::regprocedure as name from pg_proc where pronamespace = 'jetbridge'::regnamespace and proname <> 'publish'
  loop
    perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);
    execute format('drop function %s cascade', item.name);
  end loop;
  drop table jetbridge.relay, jetbridge.subjects, jetbridge.topics;
  delete from jetbridge.outbox where kind not in ('message', 'write', 'delete', 'backfill');
  perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);
  alter table jetbridge.outbox add queued boolean not null default true;
  alter table jetbridge.parked drop constraint parked_pkey, alter id drop not null, add key text, add txid xid8;
end if;
if to_regclass('jetbridge.batches') is not null then
  if not exists (select from jetbridge.batches) then
    drop table jetbridge.batches;
  end if;
end if;

-- The format's version and the declared topics. It is a view, so that a dump of the schema has it.
execute format('create or replace view jetbridge.relay as select 2 as version, %L::text[] as topics',
  array(select d->>'name' from jsonb_array_elements(declared) d));

if to_regclass('jetbridge.outbox') is null then
  -- jetbridge.publish inserts a row and deletes it again, which leaves the message in the log.
  -- Until a bridge follows its topic, the row stays here, queued.
  create sequence jetbridge.outbox_ids;
  create table jetbridge.outbox (
    topic text collate "C" not null,
    id bigint not null default nextval('jetbridge.outbox_ids'),
    kind text not null,
    subject text[],
    audience text[],
    message text not null,
    queued_at timestamptz not null default clock_timestamp(),
    queued boolean not null default true,
    primary key (topic, id)
  ) with (vacuum_truncate = false);

  -- What could not be published, and why. A message has an id, and a table's row has a key.
  create table jetbridge.parked (
    topic text collate "C" not null,
    id bigint,
    kind text not null,
    subject text[],
    audience text[],
    message text not null,
    queued_at timestamptz not null,
    reason text not null,
    parked_at timestamptz not null default clock_timestamp(),
    key text,
    txid xid8
  );
end if;

if to_regclass('jetbridge.slots') is null then
  create index outbox_queued on jetbridge.outbox (id) where queued;
  create unique index parked_messages on jetbridge.parked (topic, id);
  create unique index parked_rows on jetbridge.parked (topic, md5(key));

  -- The topics that a bridge follows. used is true once jetbridge.publish has been called for one.
  create table jetbridge.followed (topic text collate "C" primary key, used boolean not null default false);

  -- For each replication slot, what its stream is known to hold.
  create table jetbridge.slots (
    name text primary key,
    stream text not null,
    origin text not null,
    server text not null,
    pid int not null,
    lsn pg_lsn not null,
    position text not null,
    proof_id bigint not null,
    proof text not null,
    searched_id bigint not null,
    fence text not null,
    shapes jsonb not null,
    incomplete text[] not null
  );

  -- The progress of each table's latest load, and the requests of jetbridge backfill.
  create table jetbridge.loads (
    slot text references jetbridge.slots on delete cascade,
    topic text,
    asked bigint not null default 0,
    asked_for_all bigint not null default 0,
    answered bigint not null default 0,
    progress jsonb not null default '{}',
    primary key (slot, topic)
  );
end if;
-- A table needs a replica identity if the database has a publication of all tables.
if (select relreplident from pg_class where oid = 'jetbridge.parked'::regclass) <> 'f' then
  alter table jetbridge.parked replica identity full;
end if;
delete from jetbridge.followed where topic <> all ((select topics from jetbridge.relay)::text[]);

is_new := to_regprocedure('jetbridge.publish(text, text, jsonb)') is null;

-- A scan of the outbox would make serializable transactions conflict with each other.
create or replace function jetbridge.enqueue(topic text, subject text, message jsonb, audience text[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $body$
declare
  used constant boolean := (select f.used from jetbridge.followed f where f.topic = enqueue.topic);
  place tid;
begin
  insert into jetbridge.outbox (topic, kind, subject, audience, message, queued)
  values (topic, 'message', array[coalesce(subject, '')], audience, message::text, used is null) returning ctid into place;
  if used is not null then
    delete from jetbridge.outbox where ctid = place;
  end if;
  if not used then
    insert into jetbridge.outbox (topic, kind, message) values (topic, 'used', '');
  end if;
end $body$;

create or replace function jetbridge.publish(topic text, subject text, message jsonb) returns void
language sql security definer set search_path = pg_catalog, pg_temp
as $body$ select jetbridge.enqueue(topic, subject, message, null) $body$;

create or replace function jetbridge.publish(topic text, subject text, message jsonb, audience text[]) returns void
language sql security definer set search_path = pg_catalog, pg_temp
as $body$ select jetbridge.enqueue(topic, subject, message, coalesce(audience, '{}')) $body$;

revoke all on function jetbridge.enqueue from public;
if is_new then
  revoke all on function jetbridge.publish(text, text, jsonb), jetbridge.publish(text, text, jsonb, text[]) from public;
end if;

-- Finds a table by its name in the settings, which is exact and is never read as SQL.
create or replace function jetbridge.find_table(wanted text) returns oid language sql stable as $body$
  select c.oid
  from pg_class c join pg_namespace n on n.oid = c.relnamespace,
    unnest(array[n.nspname || '.', '"' || replace(n.nspname, '"', '""') || '".', '']) with ordinality s (prefix, rank),
    unnest(array[c.relname::text, '"' || replace(c.relname, '"', '""') || '"']) r (name)
  where c.relname = any (array(
      select replace(trim(both '"' from substr(wanted, i)), '""', '"') from generate_series(1, length(wanted)) i
      union select substr(wanted, i) from generate_series(1, length(wanted)) i)::name[])
    and c.relkind in ('r', 'p') and s.prefix || r.name = wanted
    and (s.prefix <> '' or pg_table_is_visible(c.oid) or c.oid in (
      select prrelid from pg_publication_rel m join pg_publication p on p.oid = m.prpubid where p.pubname = 'jetbridge'))
  order by s.rank, pg_table_is_visible(c.oid) desc limit 1
$body$;
grant execute on function jetbridge.find_table to public;
