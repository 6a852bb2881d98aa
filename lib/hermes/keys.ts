export const KEY_PREFIX = 'hermes:';

/** The plug-in and hermes-clean agree on it, so that `restore` can give a task its old folder. */
export const keyOf = (task: string): string => KEY_PREFIX + task;
