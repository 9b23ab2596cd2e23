-- Describes a table and its partitions. It reads only the catalog. A row's xmin changes whenever
-- the row does, so it also gives away a change that has since been undone.
with recursive
root as (select * from pg_class where oid = jetbridge.find_table($1)),
tree (oid, link) as (
  select oid, '' from root
  union all select i.inhrelid, i.xmin::text from tree join pg_inherits i on i.inhparent = tree.oid),
pk as (
  select k.attnum, k.n, i.indimmediate, o.opcnamespace::regnamespace::text as operators
  from root join pg_index i on i.indrelid = root.oid and i.indisprimary,
    unnest(i.indkey::int2[], i.indclass::oid[]) with ordinality k (attnum, opclass, n) join pg_opclass o on o.oid = k.opclass)
select json_build_object(
  'OID', root.oid::bigint,
  'Name', root.relname,
  'Qualified', format('%s.%I', root.relnamespace::regnamespace, root.relname),
  'Partitioned', root.relkind = 'p',
  'Deferrable', exists (select from pk where not indimmediate),
  'RowSecurity', row_security_active(root.oid),
  'Publication', coalesce((
    select concat_ws(' ', p.oid, p.xmin, m.oid) from pg_publication p join pg_publication_rel m on m.prpubid = p.oid
    where p.pubname = 'jetbridge' and m.prrelid = root.oid and p.pubinsert and p.pubupdate and p.pubdelete and p.pubtruncate and not p.pubviaroot
      and coalesce(to_jsonb(m)->>'prqual', to_jsonb(m)->>'prattrs') is null and to_jsonb(p)->>'pubgencols' is distinct from 'n'), ''),
  'Leaves', (
    select json_agg(json_build_object(
      'OID', c.oid::bigint, 'Name', format('%s.%I', c.relnamespace::regnamespace, c.relname), 
      'Link', case when c.relispartition and c.oid <> root.oid then tree.link || ' ' || c.relfilenode else '' end, 'LogsOldRows', c.relreplident = 'f',
      'Logged', c.relkind = 'r' and c.relpersistence = 'p', 'Rows', greatest(c.reltuples, 0)::bigint) order by c.oid)
    from tree join pg_class c on c.oid = tree.oid where c.relkind <> 'p'),
  'Columns', (
    select json_agg(json_build_object(
      'Name', a.attname,
      'RawName', encode(convert_to(a.attname, 'SQL_ASCII'), 'base64'),
      'TypeOID', a.atttypid::bigint,
      'Type', format_type(base.oid, base.typmod),
      'Collation', case when a.attcollation not in (0, 100) then a.attcollation::regcollation::text end,
      'Kind', base.kind,
      'Element', (select case when e.typtype = 'e' then 'enum' when e.typnamespace = 'pg_catalog'::regnamespace then e.typname::text else '' end
        from pg_type e where e.oid = base.typelem and base.kind = 'array'),
      'Labels', (select json_agg(enumlabel order by enumsortorder) from pg_enum where enumtypid in (base.oid, base.typelem)),
      'NotNull', a.attnotnull,
      'Dimensions', a.attndims,
      'Readable', has_schema_privilege(root.relnamespace, 'usage') and has_column_privilege(root.oid, a.attnum, 'select'),
      'Expression', case when a.attgenerated = 'v' or a.attgenerated = 's' and current_setting('server_version_num')::int < 180000
        then (select pg_get_expr(adbin, adrelid) from pg_attrdef where adrelid = a.attrelid and adnum = a.attnum) end,
      'KeyPlace', pk.n,
      'Operators', pk.operators,
      'Version', concat_ws(' ', a.attnum, a.xmin, case when a.atttypid >= 16384 then (
        -- An enum's label or a composite's field may be renamed, at any depth.
        with recursive used (oid) as (
          select a.atttypid
          union select x from used join pg_type t on t.oid = used.oid,
            unnest(array[t.typelem, t.typbasetype] || array(select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0)) x
          where x >= 16384)
        select md5(string_agg(v, ' ' order by v)) from used join pg_type t on t.oid = used.oid, lateral (
          select e.xmin::text from pg_enum e where e.enumtypid = t.oid
          union all select f.xmin::text from pg_attribute f where f.attrelid = t.typrelid) versions (v)) end)
    ) order by a.attnum)
    from pg_attribute a left join pk on pk.attnum = a.attnum, lateral (
      -- A domain is read as its base type, whose JSON it has. Its constraints need not hold for old rows.
      with recursive chain (oid, typmod) as (
        select a.atttypid, a.atttypmod
        union all select t.typbasetype, t.typtypmod from chain join pg_type t on t.oid = chain.oid where t.typtype = 'd')
      select chain.*, t.typelem, case when t.typcategory = 'A' then 'array' when t.typtype = 'e' then 'enum' when t.typtype = 'c' then 'composite'
        when t.typnamespace = 'pg_catalog'::regnamespace then t.typname::text when t.typcategory = 'S' then 'text' else '' end as kind
      from chain join pg_type t on t.oid = chain.oid where t.typtype <> 'd') base
    where a.attrelid = root.oid and a.attnum > 0 and not a.attisdropped))
from root
