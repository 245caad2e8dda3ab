/** Lets a loop sleep until there is work. If nobody is waiting at `call()`, the next `wait()` returns at once. */
export class Wake {
  #called = false;
  #resume: (() => void) | undefined;

  call(): void {
    this.#called = true;
    this.#resume?.();
  }

  /** Returns true if woken by `call()`, false on timeout or abort. Supports one waiter at a time. */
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
