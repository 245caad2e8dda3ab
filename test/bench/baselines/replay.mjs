// The least that any reader of the pods must do: take every message from the stream and parse it.
import { connect } from 'nats';

const { host, username: user, password: pass } = new URL(process.argv[2]);
const connection = await connect({ servers: host, user, pass });
const began = Date.now();
const consumer = await connection
  .jetstream()
  .consumers.get('PODTENDER_STATE', { filterSubjects: 'podtender.state.pods.*.*' });
let left = Number(process.argv[3]);
await consumer.consume({
  max_messages: 1000,
  callback(message) {
    if (!message.json().object || --left > 0) return;
    console.log(Date.now() - began);
    process.exit();
  },
});
