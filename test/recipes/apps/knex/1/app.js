import knex from 'knex';
import settings from './knexfile.js';

const db = knex(settings.production);
await db('customers').insert({ name: process.argv[2] });
console.log((await db('customers').orderBy('id').pluck('name')).join('\n'));
await db.destroy();
