-- migrate:up
alter table customers add column full_name text;
update customers set full_name = name;
create function copy_name() returns trigger language plpgsql as $$
  begin
    new.full_name := coalesce(new.full_name, new.name);
    new.name := new.full_name;
    return new;
  end $$;
create trigger copy_name before insert on customers for each row execute function copy_name();
-- migrate:down
