// server.js LEDGER ADDRESS. It prints its port, and notes each request in the ledger.
import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';

const server = createServer(({ url }, response) => {
  appendFileSync(process.argv[2], `${url.slice(1)} ${randomUUID()}\n`);
  response.end();
});
server.listen(0, process.argv[3], () => console.log(server.address().port));
process.stdin.on('end', () => process.exit()).resume();
