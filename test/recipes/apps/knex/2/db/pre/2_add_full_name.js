export async function up(knex) {
  await knex.schema.alterTable('customers', (table) => table.text('full_name'));
  await knex.raw(`
    update customers set full_name = name;
    create function copy_name() returns trigger language plpgsql as $$
      begin
        new.full_name := coalesce(new.full_name, new.name);
        new.name := new.full_name;
        return new;
      end $$;
    create trigger copy_name before insert on customers for each row execute function copy_name();
  `);
}

export function down() {}
