export async function up(knex) {
  await knex.schema.alterTable('customers', (table) => table.text('email'));
}

export function down() {}
