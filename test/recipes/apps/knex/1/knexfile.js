const step = (name, tableName) => ({
  client: 'pg',
  connection: process.env.DATABASE_URL,
  migrations: { directory: `db/${name}`, tableName, disableMigrationsListValidation: true },
});

export default { production: step('pre', 'knex_migrations'), post: step('post', 'knex_post_migrations') };
