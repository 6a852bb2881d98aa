import type { Client } from './client.js';
import type { EngineSettings } from './options.js';
import type { Route } from './route.js';

/** What one backend's calls share. */
export interface Engine {
  client: Client;
  route: Route;
  settings: EngineSettings;
  /** The pids of clients that are creating a container now. */
  creating: Set<number>;
  /** It has refused to mount a folder with the agent, and so is not asked to again. */
  isElsewhere?: boolean;
  /** The same for an overlay on the state directory's disk. */
  lacksOverlays?: boolean;
}
