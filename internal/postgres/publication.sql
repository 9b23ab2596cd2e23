if not exists (select from pg_publication where pubname = 'jetbridge') then
  create publication jetbridge;
end if;
if exists (select from pg_publication where pubname = 'jetbridge' and (pubviaroot or not (pubinsert and pubupdate and pubdelete and pubtruncate))) then
  alter publication jetbridge set (publish = 'insert, update, delete, truncate', publish_via_partition_root = false);
end if;
if exists (select from pg_publication p where pubname = 'jetbridge' and to_jsonb(p)->>'pubgencols' = 'n') then
  execute 'alter publication jetbridge set (publish_generated_columns = stored)';
end if;

for item in
  select d->>'name' as topic, d->>'table' as name, jetbridge.find_table(d->>'table') as oid,
    array(select jsonb_array_elements_text(d->'columns')) as columns, d->'state' = 'true' as keeps_state
  from jsonb_array_elements(declared) d where d->'table' is not null
loop
  if item.oid is null then
    raise 'topic %: there is no table %', item.topic, item.name
      using hint = 'Names are case-sensitive. Write schema.table if the table is not on the search path.';
  end if;
  select c into missing from unnest(item.columns) c
  where not exists (select from pg_attribute where attrelid = item.oid and attname::text = c and attnum > 0 and not attisdropped);
  if found then
    raise 'topic %: the table % has no column %', item.topic, item.name, missing using hint = 'Names are case-sensitive.';
  elsif not exists (select from pg_index where indrelid = item.oid and indisprimary) then
    raise 'topic %: the table % has no primary key', item.topic, item.name;
  elsif exists (select from pg_index where indrelid = item.oid and indisprimary and not indimmediate) then
    raise 'topic %: the primary key of the table % is deferrable, so two rows may share a key for a while', item.topic, item.name;
  end if;
  select inhrelid::regclass::text into missing from pg_inherits join pg_class c on c.oid = inhparent where c.oid = item.oid and relkind = 'r';
  if found then
    raise 'topic %: the table % inherits from %, and no primary key covers both; use partitions', item.topic, missing, item.name;
  end if;
  published := published || item.oid;

  -- With the identity full, the log has each row as it was before the change. From Postgres 18 on,
  -- that identity makes the updates of a table fail once it has a virtual column. So there it is
  -- only for topics without state, which have no other way to know a deleted row's subject.
  for leaf in
    select c.oid::regclass as name, c.relreplident::text as identity, case
      when exists (select from pg_attribute where attrelid = c.oid and attgenerated = 'v' and not attisdropped) then 'd'
      when current_setting('server_version_num')::int < 180000 or not item.keeps_state or c.relreplident = 'f' then 'f'
      else 'd' end as wanted
    from pg_class c where c.relkind = 'r' and (c.oid = item.oid or c.oid in (select relid from pg_partition_tree(item.oid)))
  loop
    if leaf.identity <> leaf.wanted then
      execute format('alter table %s replica identity %s', leaf.name, case leaf.wanted when 'f' then 'full' else 'default' end);
    end if;
  end loop;
end loop;

-- What is in place is left alone, so a second run takes no lock that would block a write.
published := published || 'jetbridge.outbox'::regclass::oid;
for item in
  select prrelid::regclass as name from pg_publication_rel m join pg_publication p on p.oid = m.prpubid
  where pubname = 'jetbridge' and (prrelid <> all (published) or coalesce(to_jsonb(m)->>'prqual', to_jsonb(m)->>'prattrs') is not null)
loop
  execute format('alter publication jetbridge drop table only %s', item.name);
end loop;
for item in
  select distinct t::regclass as name from unnest(published) t
  where not exists (select from pg_publication_rel m join pg_publication p on p.oid = m.prpubid where pubname = 'jetbridge' and prrelid = t)
loop
  execute format('alter publication jetbridge add table only %s', item.name);
end loop;
