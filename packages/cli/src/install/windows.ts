/** For the commands that run Helm or crane, which podtender cannot find or download on Windows. */
export function refuseOnWindows(command: string): void {
  if (process.platform !== 'win32') return;
  throw new Error(
    `\`podtender ${command}\` does not run on Windows; run it in WSL. The commands that only read, such as check, status and explain, work here`,
  );
}
