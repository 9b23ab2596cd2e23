-- A topic that has lost its table, or is gone, loses its functions and with them its triggers.
for topic in
  select suffix from jetbridge.topics t
  where suffix is not null and not exists (
    select from jsonb_array_elements(declared) d where d->>'name' = t.name and d->'table' is not null)
loop
  execute format('drop function if exists jetbridge.%I, jetbridge.%I, jetbridge.%I cascade',
    'changes_' || topic.suffix, 'subjects_' || topic.suffix, 'backfill_' || topic.suffix);
end loop;
delete from jetbridge.topics t where not exists (
  select from jsonb_array_elements(declared) d where d->>'name' = t.name and (d->'table' is null) = (t.suffix is null));
delete from jetbridge.subjects s where not exists (select from jetbridge.topics t where t.name = s.topic);
insert into jetbridge.topics (name) select d->>'name' from jsonb_array_elements(declared) d on conflict do nothing;

for topic in
  select d->>'name' as name, d->'table' as settings,
    array(select jsonb_array_elements_text(d->'table'->'subject')) as subject,
    array(select jsonb_array_elements_text(d->'table'->'columns')) as columns,
    case when length(d->>'name') <= 40 then d->>'name' else left(d->>'name', 31) || '_' || left(md5(d->>'name'), 8) end as suffix
  from jsonb_array_elements(declared) d where d->'table' is not null
loop
  declare
    wanted constant text := topic.settings->>'name';
    changes constant text := format('jetbridge.%I', 'changes_' || topic.suffix);
    -- A key, a subject or a value must not depend on the session that writes the row.
    fixed constant text := 'set timezone = ''UTC'' set datestyle = ''ISO, MDY'' set intervalstyle = ''postgres'' '
      'set extra_float_digits = 1 set bytea_output = ''hex''';
    tab record;
    pk record;
    previous record;
    missing text;
    alias text;
    -- SQL for a row's subject, key and value, and for finding it in the table t. Each has one entry for new, old and t.
    subject_of text[];
    key_of text[];
    value_of text[];
    found_by text[];
    target record;
    unwatched boolean := false;
    has_rows boolean;
  begin
    select c.oid, c.relname, format('%I.%I', n.nspname, c.relname) as name,
      format(case c.relkind when 'r' then 'only %I.%I' else '%I.%I' end, n.nspname, c.relname) as source
    into tab
    from pg_class c join pg_namespace n on n.oid = c.relnamespace,
      unnest(array[n.nspname || '.', '"' || replace(n.nspname, '"', '""') || '".', '']) with ordinality s (prefix, rank),
      unnest(array[c.relname::text, '"' || replace(c.relname, '"', '""') || '"']) r (name)
    where c.relkind in ('r', 'p') and s.prefix || r.name = wanted and (s.prefix <> '' or pg_table_is_visible(c.oid))
    order by s.rank limit 1;
    if not found then
      raise 'topic %: there is no table %', topic.name, wanted
        using hint = 'Names are case-sensitive. Write schema.table if the table is not on the search path.';
    end if;

    select c into missing from unnest(topic.subject || topic.columns) c
    where not exists (select from pg_attribute where attrelid = tab.oid and attname::text = c and attnum > 0 and not attisdropped);
    if found then
      raise 'topic %: the table % has no column %', topic.name, wanted, missing using hint = 'Names are case-sensitive.';
    end if;

    select bool_and(i.indimmediate) as immediate,
      array_agg(a.attname::text order by k.n) as columns,
      array_agg(quote_ident(n.nspname) order by k.n) as operator_schemas,
      string_agg(format('t.%I', a.attname), ', ' order by k.n) as list,
      string_agg(format('t.%I desc', a.attname), ', ' order by k.n) as descending,
      string_agg(format('t.%I::text', a.attname), ', ' order by k.n) as texts,
      string_agg(format('after[%s]::%s', k.n, type.name), ', ' order by k.n) as after,
      string_agg(format('through[%s]::%s', k.n, type.name), ', ' order by k.n) as through
    into pk
    from pg_index i
      cross join unnest(i.indkey::int2[], i.indclass::oid[]) with ordinality k (attnum, opclass, n)
      join pg_attribute a on a.attrelid = i.indrelid and a.attnum = k.attnum
      join pg_opclass o on o.oid = k.opclass
      join pg_namespace n on n.oid = o.opcnamespace
      cross join lateral (select format('%s.%I', typnamespace::regnamespace, typname) from pg_type where oid = a.atttypid) type (name)
    where i.indrelid = tab.oid and i.indisprimary;
    if pk.columns is null then
      raise 'topic %: the table % has no primary key', topic.name, wanted;
    elsif not pk.immediate then
      raise 'topic %: the primary key of the table % is deferrable, so two rows may share a key for a while', topic.name, wanted;
    end if;

    foreach alias in array array['new', 'old', 't'] loop
      subject_of := subject_of || (
        select format('array[%s]::text[]', string_agg(format('%s.%I::text collate "C"', alias, c), ', ' order by n))
        from unnest(topic.subject) with ordinality s (c, n));
      key_of := key_of || (
        select case count(*) when 1 then min(format('%s.%I::text', alias, c))
          else format($$'[' || %s || ']'$$, string_agg(format('to_jsonb(%s.%I)::text', alias, c), $$ || ',' || $$ order by n)) end
        from unnest(pk.columns) with ordinality s (c, n));
      -- A function takes at most 100 arguments.
      value_of := value_of || (
        select format('(%s)::text', string_agg(part, ' || ')) from (
          select format('jsonb_build_object(%s)', string_agg(format('%L, %s.%I', c, alias, c), ', '))
          from unnest(topic.columns) with ordinality s (c, n) group by (n - 1) / 50) parts (part));
      found_by := found_by || (
        select string_agg(format('t.%I operator(%s.=) %s.%I', c, operators, alias, c), ' and ')
        from unnest(pk.columns, pk.operator_schemas) s (c, operators));
    end loop;

    -- Naming the table makes Postgres plan these again when a column's type changes. Otherwise
    -- every open connection would keep the old type, and its writes would fail.
    for i in 1..2 loop
      subject_of[i] := format('(case when %L::regclass is not null then %s end)', tab.oid, subject_of[i]);
      key_of[i] := format('(case when %L::regclass is not null then %s end)', tab.oid, key_of[i]);
      value_of[i] := format('(case when %L::regclass is not null then %s end)', tab.oid, value_of[i]);
    end loop;

    execute format('create or replace function jetbridge.%I(out subjects jsonb, out total bigint) language sql '
      'set search_path = pg_catalog, pg_temp %s as %L', 'subjects_' || topic.suffix, fixed, format($body$
        select coalesce(jsonb_agg(subject), '[]'), coalesce(sum(n), 0)::bigint
        from (select %s, count(*) from %s t group by 1) s (subject, n)
      $body$, subject_of[3], tab.source));

    execute format('create or replace function %s() returns trigger language plpgsql security definer '
      'set search_path = pg_catalog, pg_temp %s as %L', changes, fixed, format($body$
        #variable_conflict use_variable
        declare
          removes boolean := tg_op <> 'INSERT';
          writes boolean := tg_op <> 'DELETE';
          operation text := 'insert';
          -- This setting is on once the transaction has truncated the whole table.
          truncated constant text := %17$L;
          -- Postgres prepares an assignment once in a transaction, but an insert or a perform for each row.
          subject text[];
          message text;
          woken boolean;
        begin
          if tg_op = 'TRUNCATE' then
            if tg_nargs = 0 then
              insert into jetbridge.outbox (topic, kind, message)
              select %1$L, 'truncate', jsonb_build_object('subjects', s.subjects) from jetbridge.%14$I() s;
              perform set_config(truncated, 'on', true);
            elsif %13$L::regclass in (select pg_partition_ancestors(tg_relid)) then
              execute 'insert into jetbridge.outbox (topic, kind, subject, message) select $1, ''delete'', '
                || %6$L || ', jetbridge.change($2, ' || %15$L || ', null, ''delete'') from only ' || tg_relid::regclass || ' t'
              using %1$L, %2$L;
              -- A truncate also removes the rows that were committed after the transaction's snapshot.
              if current_setting('transaction_isolation') in ('repeatable read', 'serializable')
                and current_setting(truncated, true) is distinct from 'on' then
                insert into jetbridge.outbox (topic, kind, message) values (%1$L, 'gap', '{}');
              end if;
            end if;
            perform jetbridge.wake();
            return null;
          end if;

          if tg_op = 'UPDATE' and %4$s = %5$s and (%7$s) collate "C" = (%8$s) then
            if %9$s = %10$s then
              return null;
            end if;
            removes := false;
            operation := 'update';
          end if;
          -- Another trigger, or a function that the statement calls, may have changed this row again. That later
          -- change is queued before this one, so this one is left out unless it is still what the table holds.
          -- A new row whose xmax is 0 has not been changed since, which saves most writes the lookup.
          if removes or new.xmax is distinct from '0' then
            if not row_security_active(%13$L) then
              removes := removes and not exists (select from %3$s t where %16$s and %6$s = %5$s and (%15$s) collate "C" = (%8$s));
              writes := writes and exists (select from %3$s t where %12$s and %6$s = %4$s and %11$s = %9$s);
            end if;
          end if;

          if removes then
            subject := %5$s;
            message := jetbridge.change(%2$L, %8$s, null, 'delete');
            insert into jetbridge.outbox (topic, kind, subject, message) values (%1$L, 'delete', subject, message);
          end if;
          if writes then
            subject := %4$s;
            message := jetbridge.change(%2$L, %7$s, %9$s, operation);
            insert into jetbridge.outbox (topic, kind, subject, message) values (%1$L, 'write', subject, message);
          end if;
          woken := jetbridge.wake();
          return null;
        end
      $body$, topic.name, tab.relname, tab.source, subject_of[1], subject_of[2], subject_of[3], key_of[1], key_of[2],
        value_of[1], value_of[2], value_of[3], found_by[1], tab.name, 'subjects_' || topic.suffix, key_of[3], found_by[2],
        'jetbridge.truncated_' || tab.oid));
    execute format('revoke all on function %s from public', changes);

    -- The row locks put each row in order with the app's changes to it. The function gives up soon on a locked
    -- row and returns nulls, so it neither holds up the app nor makes it the victim of a deadlock.
    execute format('create or replace function jetbridge.%I(after text[], size int, out through text[], out scanned int) '
      'language plpgsql set search_path = pg_catalog, %s, pg_temp %s set row_security = off set lock_timeout = 100 '
      'set plan_cache_mode = force_custom_plan as %L',
      'backfill_' || topic.suffix, array_to_string(pk.operator_schemas, ', '), fixed, format($body$
        #variable_conflict use_variable
        begin
          select array[%6$s], count(*) over () into through, scanned
          from (select %4$s from %3$s t where after is null or (%4$s) > (%7$s) order by %4$s limit size) t
          order by %5$s limit 1;
          scanned := coalesce(scanned, 0);
          insert into jetbridge.outbox (topic, kind, subject, message)
          select %1$L, 'backfill', %9$s, jetbridge.change(%2$L, %10$s, %11$s, 'insert')
          from %3$s t where (after is null or (%4$s) > (%7$s)) and (%4$s) <= (%8$s) order by %4$s for share;
          perform jetbridge.wake();
        exception when lock_not_available or serialization_failure or deadlock_detected then
          through := null;
          scanned := null;
        end
      $body$, topic.name, tab.relname, tab.source, pk.list, pk.descending, pk.texts, pk.after, pk.through,
        subject_of[3], key_of[3], value_of[3]));

    -- Triggers that are in place are left alone, so a second run takes no lock that would block a write.
    for target in
      select tgname, tgrelid::regclass as relation from pg_trigger
      where tgfoid = changes::regproc and tgparentid = 0
        and (tgrelid = tab.oid and tgnargs > 0 or tgrelid <> tab.oid
          and (tgnargs = 0 or tgrelid not in (select relid from pg_partition_tree(tab.oid))))
    loop
      execute format('drop trigger %I on %s', target.tgname, target.relation);
    end loop;
    for target in
      select w.*, t.tgenabled from (
        select 'jetbridge_' || topic.suffix, tab.oid, 'after insert or update or delete', 'row', ''
        union all select 'jetbridge-truncate_' || topic.suffix, tab.oid, 'before truncate', 'statement', ''
        union all select 'jetbridge-truncate_' || topic.suffix, relid, 'before truncate', 'statement', '''partition'''
        from pg_partition_tree(tab.oid) join pg_class c on c.oid = relid where c.relkind = 'r' and level > 0
      ) w (name, relation, events, scope, argument)
        left join pg_trigger t on t.tgrelid = w.relation and t.tgname = w.name
      where t.tgenabled is null or t.tgenabled not in ('O', 'A')
    loop
      if target.tgenabled is null then
        execute format('create trigger %I %s on %s for each %s execute function %s(%s)',
          target.name, target.events, target.relation::regclass, target.scope, changes, target.argument);
      else
        execute format('alter table %s enable trigger %I', target.relation::regclass, target.name);
      end if;
      unwatched := unwatched or target.relation = tab.oid;
    end loop;

    -- The state lacks the rows from before the triggers, or has them in another shape, until a backfill.
    select * into previous from jetbridge.topics where name = topic.name;
    if unwatched or previous.settings <> topic.settings or previous.key_columns <> pk.columns then
      execute format('select exists (select from %s)', tab.source) into has_rows;
      if has_rows or previous.settings is not null or row_security_active(tab.oid) then
        insert into jetbridge.outbox (topic, kind, message) values (topic.name, 'gap', '{}');
      end if;
    end if;
    update jetbridge.topics set settings = topic.settings, relation = tab.oid, key_columns = pk.columns, suffix = topic.suffix
    where name = topic.name;
  end;
end loop;
