create table users (name text primary key, tenant text not null);

-- The secret is the cookie. The id names the login in a page's requests.
create table logins (
  secret uuid primary key default gen_random_uuid(),
  id uuid not null default gen_random_uuid(),
  name text not null references users,
  expires_at timestamptz not null default now() + '7 days'
);

create type status as enum ('open', 'started', 'done');
create type priority as enum ('low', 'normal', 'high');

create table issues (
  id uuid primary key,
  tenant text not null,
  title text not null check (title ~ '\S' and length(title) <= 200),
  status status not null default 'open',
  priority priority not null default 'normal',
  author text not null references users,
  created_at timestamptz not null default now(),
  unique (tenant, id)
);

create table comments (
  id uuid primary key,
  tenant text not null,
  issue_id uuid not null,
  body text not null check (body ~ '\S' and length(body) <= 2000),
  author text not null references users,
  created_at timestamptz not null default now(),
  foreign key (tenant, issue_id) references issues (tenant, id) on delete cascade
);
create index on comments (issue_id);
