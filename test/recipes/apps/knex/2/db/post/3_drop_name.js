export async function up(knex) {
  await knex.raw('drop function copy_name cascade');
  await knex.schema.alterTable('customers', (table) => table.dropColumn('name'));
}

export function down() {}
