-- migrate:up
alter table customers add column email text;
-- migrate:down
