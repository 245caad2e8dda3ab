import knex from 'knex';
import settings from './knexfile.js';

const db = knex(settings.production);
await db('customers').insert({ full_name: process.argv[2] });
console.log((await db('customers').orderBy('id').pluck('full_name')).join('\n'));
await db.destroy();
