// The proxy with no engine: its clients are streams in memory, as the agent's are.
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import { onTestFinished } from 'vitest';
import { network } from '../../../dist/options/network.js';
import { Authority } from '../../../dist/supervisor/network/authority.js';
import { LIMITS } from '../../../dist/supervisor/network/limits.js';
import { NetworkProxy } from '../../../dist/supervisor/network/proxy.js';
import { refusalsOf } from '../../../dist/supervisor/network/refusals.js';

export const authority = new Authority('tests', 'container');

class End extends Duplex {
  peer;
  #onRead;

  _read() {
    const onRead = this.#onRead;
    this.#onRead = undefined;
    onRead?.();
  }

  _write(chunk, _, done) {
    setImmediate(() => {
      if (this.destroyed || this.peer.destroyed) return done();
      this.peer.#onRead = done;
      this.peer.push(chunk);
    });
  }

  _final(done) {
    this.peer.push(null);
    done();
  }

  _destroy(error, done) {
    this.peer.push(null);
    this._read();
    done(error);
  }
}

export function withLimits(limits) {
  const usual = { ...LIMITS };
  Object.assign(LIMITS, limits);
  onTestFinished(() => void Object.assign(LIMITS, usual));
}

export const get = (target, ...headers) =>
  [`GET ${target} HTTP/1.1`, 'Connection: close', ...headers, '', ''].join('\r\n');

export const connectTo = (host) => `CONNECT ${host} HTTP/1.1\r\n\r\n`;

/** All that comes until the other side ends. */
export async function rest(socket) {
  let text = '';
  socket.on('data', (chunk) => {
    text += chunk.toString('latin1');
  });
  await new Promise((resolve) => socket.on('end', resolve).on('close', resolve).on('error', resolve));
  socket.destroy();
  return text;
}

export function say(socket, text) {
  socket.write(text);
  return rest(socket);
}

export class Rig {
  denied = [];
  warnings = [];

  constructor(rules, variables = {}) {
    const refusals = refusalsOf(this);
    this.proxy = new NetworkProxy(
      { reach: network(rules, 'network') },
      {
        authority: async () => authority,
        variable: (name) => variables[name],
        inside: { connect: () => Promise.reject(new Error('Nothing listens.')) },
        onDenied: (refusal) => refusals.add(refusal, ({ host, port }) => this.denied.push({ host, port })),
        warn: (reason) => this.warnings.push(reason),
      },
    );
    onTestFinished(() => this.proxy.hangUp());
  }

  setRules(rules) {
    this.proxy.setPolicy({ reach: network(rules, 'network') });
  }

  open(target) {
    const [ours, theirs] = [new End(), new End()];
    [ours.peer, theirs.peer] = [theirs, ours];
    this.proxy.accept(theirs, target);
    return ours;
  }

  ask(text) {
    return say(this.open(), text);
  }

  async tunnel(host) {
    const socket = this.open();
    socket.write(connectTo(host));
    const [answer] = await once(socket, 'data');
    if (!answer.includes(' 200 ')) throw new Error(String(answer));
    return socket;
  }

  /** By default it trusts only the proxy's own CA. */
  async secure(host, options) {
    const [name] = host.split(':');
    const socket = tls.connect({ socket: await this.tunnel(host), host: name, ca: authority.certificate, ...options });
    await once(socket, 'secureConnect');
    return socket;
  }
}
