// docs/serve.md states each of these.
const MIB = 1024 * 1024;

export const MAX_CONTROL_BYTES = MIB;
/** A command of 4 MiB, or as much input in base64. */
export const MAX_MESSAGE_BYTES = 8 * MIB;
export const MAX_UPLOAD_BYTES = 10 * 1024 * MIB;
export const MAX_UPLOAD_FILES = 10_000;
/** Of a sandbox's metadata, variables and network rules together. */
export const MAX_SETTINGS_BYTES = 64 * 1024;
export const MAX_TIMEOUT_SECONDS = 24 * 3600;
export const MAX_FORKS = 100;
export const MAX_SNAPSHOTS = 1000;
export const MAX_PAGE = 100;
export const MAX_UNREAD_EVENTS = 10_000;
/** On one connection, behind the request that is being answered. */
export const MAX_WAITING_REQUESTS = 32;
export const HEADERS_MS = 10_000;
export const BODY_MS = 30_000;
