import type { Context } from 'hono';
import { pause } from '../../util/timing.js';
import { HttpError } from '../http/failure.js';
import { isSame, sha256 } from '../keys.js';
import { isAlive } from '../sandboxes/entry.js';
import type { Fleet } from '../sandboxes/fleet.js';

/** However many requests come from strangers, the ledger is read for them at most this often. */
const LOOK_GAP_MS = 1000;

const looks = new WeakMap<Fleet, Promise<unknown>>();

/** Resolves after a read of the ledger that began after this call. */
function nextLook(fleet: Fleet): Promise<unknown> {
  const look =
    looks.get(fleet) ??
    pause(LOOK_GAP_MS).then(() => {
      looks.delete(fleet);
      return fleet.ledger.readAll();
    });
  looks.set(fleet, look);
  return look;
}

/** The id of the sandbox whose token has signed this very read or write. Such a URL need not name it. */
export async function signerOf(fleet: Fleet, { req }: Context, named: string | undefined): Promise<string> {
  const [path = '', user = '', signature, expiry] = ['path', 'username', 'signature', 'signature_expiration'].map(
    (name) => req.query(name),
  );
  const refusal = new HttpError(401, "The URL's signature is wrong or has expired, or its sandbox is gone.");
  // A colon in the user would let one field pass for another.
  if (user.includes(':') || (expiry !== undefined && !(/^\d+$/.test(expiry) && Number(expiry) * 1000 >= Date.now())))
    throw refusal;
  const operation = req.method === 'POST' ? 'write' : 'read';
  const hasSigned = (id: string): boolean => {
    const signed = [path, operation, user, fleet.keys.accessToken(id), ...(expiry ? [expiry] : [])].join(':');
    return isSame(signature, `v1_${sha256(signed).toString('base64').replace(/=+$/, '')}`);
  };
  const find = (): string | undefined =>
    (named ? [named] : fleet.ledger.seen.filter(isAlive).map(({ id }) => id)).find(hasSigned);
  // Another replica may have made the sandbox just now.
  const signer = find() ?? (named ? undefined : await nextLook(fleet).then(find, () => undefined));
  if (!signer) throw refusal;
  return signer;
}
