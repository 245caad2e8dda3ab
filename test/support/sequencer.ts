import { BaseSequencer } from 'vitest/node';

/** These wait for a real node or repeat one scenario, which no file's size shows. */
const LONG =
  /test\/e2e\/|\.full\.test\.ts$|unmounter\/r|explain\/|install\/|attach\/|migrations\/|crashes|chaos|pool|recovery|diagnoser|alerts|paused|convergence|views|node-calls|runtime\/services/;

const LONGEST =
  /crashes\.full|disk\.full|e2e\/(install\.test|package-install)|explain\/workloads|chaos\/short|node-calls/;

/** Starts the long files first, so that none of them is left to run alone at the end. */
export default class LongFirst extends BaseSequencer {
  async sort(files) {
    const isLong = ({ moduleId }) => Number(LONG.test(moduleId)) + Number(LONGEST.test(moduleId));
    return (await super.sort(files)).sort(
      (a, b) => a.project.name.localeCompare(b.project.name) || isLong(b) - isLong(a),
    );
  }
}
