export type { ServeOptions, Server } from './options.js';
export { serve } from './server.js';
