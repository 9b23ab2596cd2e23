perform set_config('client_min_messages', 'warning', true);
perform pg_advisory_xact_lock(hashtext('jetbridge migration'));
if current_setting('server_version_num')::int < 130000 then
  raise 'jetbridge needs Postgres 13 or later';
end if;
-- One row with other bytes would fail every read of the outbox.
if current_setting('server_encoding') = 'SQL_ASCII' then
  raise 'the database has the encoding SQL_ASCII, which lets in text that is not UTF-8; use a database created with the encoding UTF8';
end if;
if to_regnamespace('jetbridge') is null then
  create schema jetbridge;
end if;

-- One row: the version of this schema, and the lease of the bridge that relays.
create table if not exists jetbridge.relay (
  version int primary key,
  holder text not null default '',
  expires_at timestamptz not null default '-infinity'
);
insert into jetbridge.relay select 1 where not exists (select from jetbridge.relay);
if (select version from jetbridge.relay) > 1 then
  raise 'the schema jetbridge is from a later release; print the migration with that release';
end if;

-- What is committed and not yet published. The relay publishes it in id order.
create sequence if not exists jetbridge.outbox_ids;
create table if not exists jetbridge.outbox (
  topic text collate "C" not null,
  id bigint not null default nextval('jetbridge.outbox_ids'),
  kind text not null,
  subject text[],
  audience text[],
  message text not null,
  queued_at timestamptz not null default clock_timestamp(),
  primary key (topic, id)
) with (vacuum_truncate = false);

-- The batch that is on its way to each stream.
create table if not exists jetbridge.batches (
  stream text primary key,
  message_id text not null,
  is_atomic boolean not null,
  last_sequences jsonb not null,
  topics text[] not null,
  ids bigint[] not null
);

-- What can never be published, and why.
create table if not exists jetbridge.parked (
  like jetbridge.outbox,
  reason text not null,
  parked_at timestamptz not null default clock_timestamp(),
  primary key (topic, id)
);

-- The subjects that have an open snapshot, or whose subscribers were told that the state is incomplete.
create table if not exists jetbridge.subjects (
  topic text collate "C",
  subject text collate "C",
  status text not null check (status in ('open', 'told')),
  primary key (topic, subject)
);

-- The declared topics. The other columns are set for those that have a table.
create table if not exists jetbridge.topics (
  name text collate "C" primary key,
  settings jsonb,
  relation regclass,
  key_columns text[],
  suffix text,
  backfill bigint,
  backfill_outcome text
);

if to_regprocedure('jetbridge.publish(text, text, jsonb)') is null then
  create function jetbridge.publish(topic text, subject text, message jsonb, audience text[]) returns void
  language plpgsql security definer set search_path = pg_catalog, pg_temp as $body$
  begin
    insert into jetbridge.outbox (topic, kind, subject, audience, message)
    values (topic, 'message', array[coalesce(subject, '')], audience, message::text);
    perform jetbridge.wake();
  end $body$;

  create function jetbridge.publish(topic text, subject text, message jsonb) returns void
  language sql security definer set search_path = pg_catalog, pg_temp
  as $body$ select jetbridge.publish(topic, subject, message, null) $body$;

  revoke all on function jetbridge.publish(text, text, jsonb), jetbridge.publish(text, text, jsonb, text[]) from public;
end if;

create or replace function jetbridge.wake() returns boolean language sql as $body$
  select case when current_setting('jetbridge.notify', true) = 'off' then false else pg_notify('jetbridge', '') is not null end
$body$;

-- A State Protocol change. value is JSON, or null for a delete.
create or replace function jetbridge.change(type text, key text, value text, operation text) returns text
language sql stable as $body$
  select '{"type":' || to_json(type)::text || ',"key":' || to_json(key)::text || coalesce(',"value":' || value, '')
    || ',"headers":{"operation":"' || operation || '","txid":"' || pg_current_xact_id()::text || '"}}'
$body$;
