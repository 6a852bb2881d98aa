import { json } from 'node:stream/consumers';

/** Answers as OpenAI's API does, with the next of the steps, each `[tool, input]`. `results` gets what the tools said. */
export const scriptedModel = (steps, lastWords, results) => async (request, response) => {
  if (!request.url.endsWith('/chat/completions')) return response.writeHead(404).end();
  const said = (await json(request)).messages.filter(({ role }) => role === 'tool');
  if (said.length > 0) results.splice(0, Infinity, ...said.map(({ content }) => JSON.stringify(content)));
  const [name, input] = steps[said.length] ?? [];
  const call = {
    index: 0,
    id: `call-${said.length}`,
    type: 'function',
    function: { name, arguments: JSON.stringify(input) },
  };
  const choices = [
    { delta: { role: 'assistant', ...(name ? { tool_calls: [call] } : { content: lastWords }) } },
    { delta: {}, finish_reason: name ? 'tool_calls' : 'stop' },
  ];
  const events = choices.map((choice) =>
    JSON.stringify({ id: 'reply', model: 'scripted', choices: [{ index: 0, ...choice }] }),
  );
  response
    .setHeader('content-type', 'text/event-stream')
    .end([...events, '[DONE]'].map((event) => `data: ${event}\n\n`).join(''));
};
