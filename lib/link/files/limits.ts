const MIB = 1024 * 1024;

/** Of `readFile()` and `writeFile()`. */
export const MAX_FILE_BYTES = 256 * MIB;

export const MAX_LISTED = 100_000;
export const MAX_LISTING_BYTES = 16 * MIB;

/** Of one tree, up or down. */
export const MAX_ENTRIES = 1_000_000;
export const MAX_DEPTH = 256;
/** For an entry's path and its link's together. */
export const MAX_PATH_BYTES = 4000;

/** A download remembers its folders, to give them their modes last. */
export const MAX_FOLDERS = 200_000;
export const MAX_FOLDER_PATH_BYTES = 32 * MIB;

/** A download names each. */
export const MAX_LINKS_LEFT_OUT = 100_000;

export const MAX_COPIES_AT_ONCE = 4;
