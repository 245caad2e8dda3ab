/** Lets a loop sleep until there is something to do. A call that nobody waits for is kept for the next wait. */
export class Wake {
  #called = false;
  #resume: (() => void) | undefined;

  call(): void {
    this.#called = true;
    this.#resume?.();
  }

  /** Whether it was called, rather than timed out or aborted. One waiter at a time. */
  async wait(ms: number, signal: AbortSignal): Promise<boolean> {
    if (!this.#called && !signal.aborted) {
      await new Promise<void>((resolve) => {
        const resume = (): void => {
          clearTimeout(timer);
          signal.removeEventListener('abort', resume);
          this.#resume = undefined;
          resolve();
        };
        const timer = setTimeout(resume, ms);
        signal.addEventListener('abort', resume);
        this.#resume = resume;
      });
    }
    const called = this.#called;
    this.#called = false;
    return called;
  }
}
