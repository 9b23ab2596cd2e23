insert into users values ('ann', 'acme'), ('bob', 'acme'), ('kim', 'globex');

insert into issues (id, tenant, title, status, priority, author, created_at)
select gen_random_uuid(), tenant,
  concat_ws(' ',
    (array['Search', 'The invoice page', 'CSV export', 'The calendar', 'Checkout', 'The audit log', 'Image upload', 'The dashboard',
      'The sign-up form', 'Autosave', 'The map'])[1 + n * 7 % 11],
    (array['is slow', 'loses its filters', 'shows the wrong date', 'times out', 'forgets the language', 'flickers', 'ignores Escape',
      'rounds badly', 'scrolls to the top', 'cuts off long names', 'stays blank', 'asks twice', 'has no focus ring'])[1 + n * 5 % 13],
    (array['on phones', 'after a reload', 'in dark mode', 'for guests', 'at midnight', 'behind a proxy', 'when offline', 'in Safari',
      'with large accounts', 'after an import', 'on first use', 'in a second tab', 'when printed', 'after an undo', 'on slow networks',
      'for admins', 'when zoomed in'])[1 + n * 3 % 17]),
  (array['open', 'done', 'open', 'started', 'done'])[1 + n % 5]::status,
  (array['normal', 'high', 'normal', 'low', 'normal', 'normal', 'low'])[1 + n % 7]::priority,
  authors[1 + n % cardinality(authors)],
  now() - n * interval '17 minutes'
from (values ('acme', 100000, array['ann', 'bob', 'bob']), ('globex', 12, array['kim'])) as tenants (tenant, size, authors),
  generate_series(1, size) as n;

insert into comments (id, tenant, issue_id, body, author, created_at)
select gen_random_uuid(), tenant, id, body, coalesce(writer, author), created_at + after::interval
from (select * from issues where tenant = 'acme' order by created_at desc limit 100) as newest,
  (values ('It began with the last release.', null, '2 minutes'), ('I see it too, about one time in three.', 'ann', '9 minutes')) as replies (body, writer, after);
