import { createCipheriv, createDecipheriv, createHash, createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { HttpError } from './http/failure.js';

const [NONCE_BYTES, TAG_BYTES] = [12, 16];

export const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

/** It takes no longer for a better guess. */
export const isSame = (given: unknown, secret: string): boolean =>
  typeof given === 'string' && timingSafeEqual(sha256(given), sha256(secret));

/** All that derives from the API key. Nothing of it is stored, and replicas agree without a word. */
export class Keys {
  readonly #apiKey: string;

  constructor(apiKey: string) {
    this.#apiKey = apiKey;
  }

  isApiKey(given: unknown): boolean {
    return isSame(given, this.#apiKey);
  }

  /** For a sandbox's commands and files. */
  accessToken(id: string): string {
    return this.#derive('access', id).toString('hex');
  }

  /** For its ports. */
  trafficToken(id: string): string {
    return this.#derive('traffic', id).toString('hex');
  }

  seal(id: string, text: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#derive('seal', id), nonce);
    return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64');
  }

  unseal(id: string, sealed: string): string {
    const bytes = Buffer.from(sealed, 'base64');
    try {
      const decipher = createDecipheriv('aes-256-gcm', this.#derive('seal', id), bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch {
      throw new HttpError(
        412,
        `The variables of ${id} were encrypted under another API key. Give the server that key again, or kill the sandbox.`,
      );
    }
  }

  #derive(purpose: string, subject: string): Buffer {
    return createHmac('sha256', this.#apiKey).update(`${purpose}:${subject}`).digest();
  }
}
