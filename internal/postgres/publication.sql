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

  -- With the identity full, the log has each row as it was before the change. But updates then fail if a publication
  -- leaves out a column, as every one does with a virtual column. Postgres 18 lets the app add such a column at any
  -- time, so there the identity is only for topics without state, which cannot know a deleted row's subject otherwise.
  for leaf in
    select c.oid::regclass as name, c.relreplident::text as identity,
      exists (select from pg_attribute where attrelid = c.oid and attgenerated = 'v' and not attisdropped) or exists (
        select from pg_publication p
          left join pg_publication_rel m on m.prpubid = p.oid and (m.prrelid = c.oid or m.prrelid in (select pg_partition_ancestors(c.oid)))
        where p.pubname <> 'jetbridge' and (p.pubupdate or p.pubdelete) and (to_jsonb(m)->>'prattrs' is not null
          or to_jsonb(p)->>'pubgencols' = 'n' and exists (select from pg_attribute where attrelid = c.oid and attgenerated = 's' and not attisdropped))
      ) as full_would_fail
    from pg_class c where c.relkind = 'r' and (c.oid = item.oid or c.oid in (select relid from pg_partition_tree(item.oid)))
  loop
    perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);
    if leaf.full_would_fail then
      if leaf.identity in ('f', 'n') then
        execute format('alter table %s replica identity default', leaf.name);
      end if;
    elsif leaf.identity <> 'f' and not (leaf.identity = 'd' and item.keeps_state and current_setting('server_version_num')::int >= 180000) then
      execute format('alter table %s replica identity full', leaf.name);
    end if;
  end loop;
end loop;

-- What is in place is left alone, so a second run takes no lock that would block a write.
published := published || 'jetbridge.outbox'::regclass::oid;
for item in
  select prrelid::regclass as name from pg_publication_rel m join pg_publication p on p.oid = m.prpubid
  where pubname = 'jetbridge' and (prrelid <> all (published) or coalesce(to_jsonb(m)->>'prqual', to_jsonb(m)->>'prattrs') is not null)
loop
  perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);
  execute format('alter publication jetbridge drop table only %s', item.name);
end loop;
for item in
  select distinct t::regclass as name from unnest(published) t
  where not exists (select from pg_publication_rel m join pg_publication p on p.oid = m.prpubid where pubname = 'jetbridge' and prrelid = t)
loop
  perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);
  execute format('alter publication jetbridge add table only %s', item.name);
end loop;
