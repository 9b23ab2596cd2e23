create table issues (
  id bigint generated always as identity primary key,
  title text not null,
  status text not null default 'open'
);
insert into issues (title) values ('Fix the login');

\i /migration/jetbridge.sql
