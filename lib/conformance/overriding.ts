/** The same object with some methods replaced. It may be an instance of a class, whose members can't be copied. */
export function overriding<T extends object>(original: T, replacements: Partial<T>): T {
  return new Proxy(replacements, {
    get(_, name) {
      const member: unknown = Reflect.get(Object.hasOwn(replacements, name) ? replacements : original, name);
      return typeof member === 'function' ? member.bind(original) : member;
    },
  }) as T;
}
