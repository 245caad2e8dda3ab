-- migrate:up
drop function copy_name cascade;
alter table customers drop column name;
-- migrate:down
