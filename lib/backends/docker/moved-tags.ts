import PQueue from 'p-queue';
import type { Container } from '../../contract/backend.js';
import { type EngineContainer, ORIGIN } from './inspect.js';
import type { Route } from './route.js';

const AT_ONCE = 4;
const IMAGE_ID = /^(sha256:)?[0-9a-f]{64}$/;

/** The ids of the containers whose image's name means another image by now. It asks once for each name. */
export async function withMovedTag(
  route: Route,
  containers: ReadonlyMap<Container, string | undefined>,
  signal: AbortSignal,
): Promise<Set<string>> {
  const named = [...containers].flatMap(([container, recorded]: [EngineContainer, string | undefined]) => {
    const { imageId, imageName = '' } = container[ORIGIN] ?? {};
    // A snapshot's container is made from the id.
    const name = IMAGE_ID.test(imageName) ? recorded : imageName;
    return name && imageId ? [{ id: container.id, name, imageId }] : [];
  });
  const questions = [...new Set(named.map(({ name }) => name))].map(
    (name) => async () => [name, (await route.inspectImage(name, signal))?.id] as const,
  );
  const now = new Map(await new PQueue({ concurrency: AT_ONCE }).addAll(questions));
  return new Set(named.filter(({ name, imageId }) => (now.get(name) ?? imageId) !== imageId).map(({ id }) => id));
}
