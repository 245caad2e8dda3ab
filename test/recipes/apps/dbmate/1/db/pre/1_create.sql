-- migrate:up
create table customers (id serial primary key, name text not null);
-- migrate:down
