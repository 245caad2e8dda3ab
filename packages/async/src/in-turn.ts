export type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

/** Runs the calls one after another. A failure does not stop the later ones. */
export function oneAtATime(): InTurn {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const turn = last.then(work);
    last = turn.catch(() => undefined);
    return turn;
  };
}
