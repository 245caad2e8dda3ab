export type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

/** Runs each work once the earlier ones have ended, however they ended. */
export function oneAtATime(): InTurn {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const turn = last.then(work);
    last = turn.catch(() => undefined);
    return turn;
  };
}
