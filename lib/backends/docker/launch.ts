import type { CreateRequest } from '../../contract/backend.js';
import type { EngineFacts } from './facts.js';
import type { Image } from './images.js';
import type { EngineSettings } from './options.js';

/** All that decides how one container is made. */
export interface Launch {
  request: CreateRequest;
  settings: EngineSettings;
  facts: EngineFacts;
  image: Image;
  /** In place of the image's USER: the `uid:gid` of a mounted folder's owner, who gets that USER's group and home. */
  owner?: { user: string; group: number; home: string };
}
