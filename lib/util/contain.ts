/** For a timer's or a listener's work, which has no caller: there a throw or a rejection would end the host. */
export function contained<Args extends unknown[]>(action: (...args: Args) => unknown): (...args: Args) => void {
  return (...args) => {
    try {
      const returned = action(...args);
      if (returned instanceof Promise) returned.catch(() => {});
    } catch {}
  };
}
