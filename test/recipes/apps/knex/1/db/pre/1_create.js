export async function up(knex) {
  await knex.schema.createTable('customers', (table) => {
    table.increments();
    table.text('name').notNullable();
  });
}

export function down() {}
