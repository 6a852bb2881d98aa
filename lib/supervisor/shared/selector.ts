import type { Labels } from '../../contract/backend.js';
import { LABEL } from '../../policy/identity.js';
import type { Context } from './context.js';

export function keySelector({ store }: Context, id: string): Labels {
  return { [LABEL.scope]: store.identity().scope, [LABEL.id]: id };
}
