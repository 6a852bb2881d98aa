import { lazyImport } from '../../host/lazy-import.js';

export const loadProjects = lazyImport("sandkeeper's projects", () => import('../../project/index.js'));
